import json

import pytest


@pytest.mark.usefixtures("own_server")  # `reindex` reads every run of the server.
def test_erase_shows_its_plan_needs_a_yes_and_names_what_it_cannot_reach(cli, name):
    user = f"{name}\x1b[31m"
    run = cli("start", name, "Hello", "--user", user, "--tenant", "acme").out.strip()
    assert "no terminal" in cli("erase", "--user", user, code=2).err
    assert "to erase is ''" in cli("erase", "--user", "", "--yes", code=1).err
    assert "no worker has used this client's database" in cli("erase", "--user", user, "--yes", code=1).err
    cli("reindex")
    assert "Found nothing" in cli("erase", "--user", user, "--tenant", "globex", "--yes").out
    plan = cli("erase", "--user", user, "--dry-run").out
    assert "Would erase 1 run" in plan and run in plan and "Backups" in plan and "\x1b" not in plan
    erased = json.loads(cli("erase", "--user", user, "--yes", "--json").out)
    assert (erased["runs"], erased["tenants"], erased["problems"]) == ([run], ["acme"], [])
    assert "There is no run" in cli("show", run, code=1).err
