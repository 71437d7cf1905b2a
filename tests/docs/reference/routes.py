"""Each HTTP route, from the server's own OpenAPI document."""

from importlib import import_module
from unittest import mock

from surefoot import Client
from surefoot.web.app import build
from surefoot.web.parameters import VIEW
from tests.docs.pages import ROOT
from tests.docs.reference.markdown import UNDESCRIBED, anchor, code, prose, schema_row, schema_rows, schema_type, table


def page(source):
    document = build(Client(mock.Mock()), mock.Mock()).openapi()
    schemas = document["components"]["schemas"]
    public = {thing.name: thing for thing in source.public["surefoot"]}
    routers = [import_module(f"surefoot.web.{file.stem}").router for file in ROOT.glob("surefoot/web/*_routes.py")]
    viewing = {route.name for router in routers for route in router.routes if VIEW[0] in route.dependencies}
    wanted = set()

    def named(name):
        if name in public:
            return f"[{name}]({source.link(public[name], 'python/')})"
        wanted.add(name)
        return f"[{_short(name)}](#{anchor(f'The type {_short(name)}')})"

    yield "# HTTP routes"
    yield "`surefoot serve` serves these routes. `GET /openapi.json` describes them for programs, with their errors."
    groups = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            groups.setdefault(operation["tags"][0], []).append((f"{method.upper()} {path}", operation))
    for tag in sorted(groups, key=lambda tag: (tag != "runs", tag != "signals", tag)):
        yield f"## {tag.capitalize()}"
        for name, operation in groups[tag]:
            about = operation.get("description", UNDESCRIBED)
            needs = operation["operationId"] in viewing and "`view`" not in about
            yield from (f"### {name}", prose(about) + " Needs `view`." * needs)
            yield from _operation(operation, schemas, named)
    yield "## Types"
    described = {}
    while waiting := sorted(wanted - described.keys()):
        described |= {name: [(*row[:2], row[3]) for row in schema_rows(schemas[name], named)] for name in waiting}
    for name in sorted(described, key=_short):
        yield from (f"### The type {_short(name)}", prose(schemas[name].get("description")))
        yield table(("Field", "Type", "Meaning"), described[name])


def _short(name):
    """FastAPI puts the module before a name that two classes have, and `-Input` after a type that is also returned."""
    return name.rpartition("__")[2].replace("-Input", " (in a request)")


def _operation(operation, schemas, named):
    rows = [
        (each["in"], *schema_row(each["name"], each["schema"], each.get("required"), named))
        for each in operation.get("parameters", [])
        if each["in"] != "path"
    ]
    for media, content in operation.get("requestBody", {}).get("content", {}).items():
        body = content.get("schema", {})
        reference = body.get("anyOf", [body])[0].get("$ref")
        fields = schema_rows(schemas[reference.rpartition("/")[2]] if reference else body, named)
        rows += [("body", *row) for row in fields] if fields or reference else [("body", "", code(media), "", "")]
    yield table(("In", "Name", "Type", "Default", "Meaning"), rows)
    replies = [
        f"{status} with {schema_type(content.get('schema', {}), named) if 'json' in media else code(media)}"
        for status, response in sorted(operation["responses"].items())
        for media, content in response.get("content", {}).items()
        if status < "300"
    ]
    yield f"Replies {', or '.join(replies)}." if replies else ""
