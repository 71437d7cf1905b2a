"""Requests made from the OpenAPI document get the answers that it describes. SCHEMA_EXAMPLES makes a longer run."""

import asyncio
import os

from hypothesis import HealthCheck, given, seed, settings

from tests.engine.support import Bank
from tests.web.api import waiting

EXAMPLES = int(os.environ.get("SCHEMA_EXAMPLES", 6))


async def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(site):
    import schemathesis
    from schemathesis import GenerationMode
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import (
        content_type_conformance,
        response_schema_conformance,
        status_code_conformance,
    )

    checks = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
    run = await waiting(site, Bank())
    site.app.state.streams.closing.set()  # Each stream then ends as soon as it has begun.
    headers, statuses = {"Authorization": f"Bearer {site.token}"}, set()

    def explore():
        schema = schemathesis.openapi.from_url(f"{site.url}/openapi.json", headers=headers)
        for operation in (each.ok() for each in schema.get_all_operations()):

            @seed(1)
            @settings(max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE))
            def check(case):
                statuses.add(case.call_and_validate(headers=headers, checks=checks, timeout=60).status_code)
                # Made-up ids get no further than a 404.
                if case.path_parameters:
                    known = {"id": run.id, "ask": run.pending[0].id}
                    case.path_parameters = {
                        name: known.get(name, value) for name, value in case.path_parameters.items()
                    }
                    statuses.add(case.call_and_validate(headers=headers, checks=checks, timeout=60).status_code)

            check()

    await asyncio.to_thread(explore)
    assert {200, 202, 404, 409, 422} <= statuses
