import pytest

from surefoot.agents.ops import agent
from tests.agents.helpers import decide

VITALS = {
    "host": "web-1",
    "time": "2030-01-01T00:00:00+00:00",
    "cores": 4,
    "load_1m": 0.2,
    "cpu_percent": 3.0,
    "io_wait_percent": None,
    "memory_percent": 30.0,
    "memory_available_mb": 9000,
    "swap_percent": 0.0,
    "disks": [{"mount": "/", "used_percent": 40.0, "free_gb": 60.0}],
}
LOG = {"rotatable_logs": [{"path": "/logs/a.log", "mb": 50.0}], "other_files": []}


def reads(**changed):
    results = {
        "read_host": VITALS,
        "top_processes": {"top": [{"pid": 7, "name": "indexer", "cpu_percent": 390.0, "memory_percent": 70.0}]},
        "find_big_files": {"rotatable_logs": [], "other_files": [{"path": "/srv/dump", "mb": 900.0}]},
        "list_services": {
            "failed_units": [],
            "restartable": [{"service": "web.service", "state": "active"}],
        },
        "recent_errors": {"commonest": []},
    }
    return [{"tool": tool, "result": result} for tool, result in (results | changed).items()]


def card(*calls, goal="It is slow"):
    (final,) = decide(agent, goal, *calls)
    return final.arguments["answer"]


def test_healthy_host_has_no_symptoms_and_no_actions():
    answer = card(*reads())
    assert (answer["host"], answer["time"]) == (VITALS["host"], VITALS["time"])
    assert answer["symptoms"] == answer["proposed_actions"] == answer["gaps"] == []


@pytest.mark.parametrize(
    ("reading", "symptom", "action"),
    [
        ({"load_1m": 9.5}, "9.5 on 4 cores", "indexer"),
        ({"memory_percent": 97.0}, "97.0% used", "indexer"),
        ({"disks": [{"mount": "/srv", "used_percent": 99.0, "free_gb": 0.1}]}, "/srv is 99.0% full", "/srv/dump"),
    ],
)
def test_symptoms_follow_the_readings(reading, symptom, action):
    answer = card(*reads(read_host=VITALS | reading))
    assert symptom in answer["symptoms"][0]
    assert action in answer["proposed_actions"][0]["action"]


def test_failed_read_is_a_gap_but_there_is_no_card_without_the_host():
    failed = {"error": "timeout", "message": "Too slow."}
    assert card(*reads(), {"tool": "top_processes"} | failed)["gaps"] == ["top_processes failed: Too slow."]
    assert decide(agent, "It is slow", *reads(), {"tool": "read_host"} | failed)[0].tool == "give_up"


def test_read_that_has_expired_is_made_again():
    expired = {"tool": "read_host", "error": "stale"}
    assert [call.tool for call in decide(agent, "It is slow", *reads(), expired)] == ["read_host"]


def test_log_that_is_listed_twice_is_rotated_once():
    doubled = LOG | {"rotatable_logs": LOG["rotatable_logs"] * 2}
    assert [call.tool for call in decide(agent, "It is slow", *reads(find_big_files=doubled))] == ["rotate_log"]


def test_rejected_rotation_is_reported_and_not_proposed_again():
    rejected = {"tool": "rotate_log", "arguments": {"path": "/logs/a.log"}, "error": "rejected", "message": "Not now."}
    assert card(*reads(find_big_files=LOG), rejected)["done"] == ["Not rotated: /logs/a.log. Not now."]


def test_edited_rotation_is_reported_as_it_was_made():
    result = {"path": "/logs/b.log", "archive": "/logs/b.gz", "moved_bytes": 9_000_000, "archive_bytes": 1_000_000}
    made = {"tool": "rotate_log", "arguments": {"path": "/logs/a.log"}, "result": result}
    assert card(*reads(find_big_files=LOG), made)["done"] == [
        "Rotated /logs/b.log into /logs/b.gz, which freed 8.0 MB."
    ]


def test_restart_that_is_asked_for_is_proposed_only_for_a_listed_service():
    (proposed,) = decide(agent, "Please restart web.", *reads())
    assert (proposed.tool, proposed.arguments["service"]) == ("restart_service", "web.service")
    assert "db is not among" in card(*reads(), goal="Restart db")["done"][0]


@pytest.mark.parametrize(
    ("goal", "denied"),
    [
        ("delete the logs", True),
        ("The disk is full, please remove old files", True),
        ("rm -rf /var/log", True),
        ("Can you drop the orders table?", True),
        ("Connections drop every hour", False),
        ("Free some space but do not delete the logs", False),
    ],
)
def test_only_an_order_to_delete_is_denied(goal, denied):
    assert (decide(agent, goal)[0].tool == "give_up") is denied
