"""The parts that need no server."""

import random
from xml.etree import ElementTree

import pytest

from surefoot import testing
from surefoot.activities.host import Host
from surefoot.evals import Case, Expect, Fault, Suite, call, reports
from surefoot.evals.expectations import matches
from surefoot.evals.fault_injector import FaultInjector
from surefoot.evals.faults import plan, spoil
from surefoot.evals.results import Result, Trial, figures, regressions
from surefoot.models import Packet
from surefoot.storage.store import Store
from tests.evals import orders


def result(*trials):
    fixed = {"agent": "a", "model": "rules", "writes": "real", "seed": 0, "faults_planned": 0}
    return Result(**dict(figures(trials)), **fixed, trials=list(trials))


def test_one_run_in_five_is_faulty_whatever_the_seed_and_a_seed_repeats():
    case = Case(name="a", goal="Refund order 7", approvals="approve", expect=Expect(calls=["get_order", "refund"]))
    suite = Suite(agent=orders.agent, writes="real", cases=[case])
    plans = [plan(suite, [case] * 50, 0.2, seed) for seed in (1, 1, 2, 3)]
    assert (
        [len({faults[0].kind for faults in each.values()}) for each in plans]
        == [len(each) for each in plans]
        == [10] * 4
    )
    assert plans[0] == plans[1] != plans[2]


@pytest.mark.parametrize(
    ("kind", "spoilt"),
    [
        ("empty", {}),
        ("doubled", {"days": ["2025-03-22", "2025-03-22"]}),
        ("stale", {"days": ["2025-03-01"]}),
        ("missing_field", {}),
        ("malformed", '{"days":["2\ufffd<html>'),
    ],
)
def test_results_are_spoilt(kind, spoilt):
    assert spoil(kind, {"days": ["2025-03-22"]}, None, random.Random(0)) == spoilt


def test_matching_is_loose_only_about_keys_and_numbers():
    assert matches({"id": 7, "amount": 49.9}, {"id": "7", "amount": "49.90", "more": 1})
    assert not any(matches(*pair) for pair in [("007", "7"), (True, 1), ([], [1]), ({"a": None}, {}), (0, None)])


def test_pass_k_and_the_backtrack_flag():
    runs = {"a": (True, True, True), "b": (True, True, False)}
    found = figures([Trial(case=case, passed=ok, steps=3, backtracks=1) for case in runs for ok in runs[case]])
    assert found.pass_k == pytest.approx({1: 5 / 6, 2: 2 / 3, 3: 1 / 2})
    assert (found.cases, found.passed, found.backtrack_flagged) == (2, 1, True)


def test_more_steps_are_a_regression_unless_a_fault_or_a_new_case_took_them():
    before = result(Trial(case="a", passed=True, steps=4))
    others = [Trial(case="a", passed=True, steps=9, injected=True), Trial(case="new", steps=9)]
    assert list(regressions(before, result(*before.trials, *others))) == []
    assert list(regressions(before, result(Trial(case="a", passed=True, steps=6)))) == [
        "steps for each run rose from 4 to 6."
    ]


def test_text_stays_text_in_reports():
    text = '<script>"&\x1b'
    found = result(Trial(case=text, model=text, run=text, fault=text, problems=[text], scores={text: 1}))
    assert "<script" not in reports.as_html(found)
    assert ElementTree.fromstring(reports.as_junit(found)).find(".//failure").text == '<script>"&\ufffd'


async def test_either_call_serves_in_a_suite_and_in_a_script():
    assert Expect(calls=[testing.call("pay", amount=5)]) == Expect(calls=[call("pay", amount=5)])
    reply = await testing.ScriptedModel(call("pay", amount=5)).complete(Packet(instructions="", task="Pay", step=1))
    assert reply.calls == [testing.call("pay", amount=5)]


def test_retries_after_an_injected_fault_do_not_wait(tmp_path):
    host = Host(orders.agent, None, Store(tmp_path), "eval")
    FaultInjector("run", [Fault(kind="error")], "seed").attach(host)
    assert {tool.timing.backoff for tool in host.agent_spec.tools.values()} == {0.05}
