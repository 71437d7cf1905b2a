"""The offboarding example, approved over HTTP by the two people of its access file."""

import runpy
import sqlite3
from contextlib import closing

import pytest
import yaml

from tests.docs.pages import ROOT
from tests.web.api import path_of, refused


def offboarding(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site.access = yaml.safe_load((ROOT / "examples/offboarding-access.yaml").read_text())
    site.save()
    return runpy.run_path(str(ROOT / "examples/offboarding.py"))["agent"]


@pytest.fixture
async def run(site, tmp_path, monkeypatch):
    return await site.harness.run(offboarding(site, tmp_path, monkeypatch), "Offboard E-1001", model="rules")


def changed():
    with closing(sqlite3.connect("offboarding.db")) as db:
        return dict(db.execute("SELECT field, value FROM changes"))


async def test_eight_writes_need_one_ask_and_two_people_and_seven_can_be_undone(site, run):
    [ask] = run.pending
    assert (len(ask.calls), sorted(ask.waiting_for), ask.escalation[0].role) == (8, ["hr", "security"], "director")
    assert ask.calls[0].preview.diff == ['-account: "active"', '+account: "locked"']
    hr, security = (site.http(f"example-token-for-{name}-lead") for name in ("hr", "security"))
    assert (await hr.post(path_of(run, "approve"))).status_code == 200
    refused(await hr.post(path_of(run, "approve")), 409, "someone else")
    assert changed() == {}
    assert (await security.post(path_of(run, "approve"))).status_code == 200
    run = await site.harness.wait(run)
    assert (run.status, run.answer, len(changed())) == ("ok", "E-1001 is offboarded.", 8)
    assert [event["event"] for event in await site.harness.client.trace(run)].count("asked") == 1
    await site.harness.rollback(run)
    assert changed() == {"laptop": '"wiped"'}
