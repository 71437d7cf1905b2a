"""The tutorial for each framework, followed as it is written."""

import re
import sys

import pytest

from tests.docs.pages import ROOT, blocks
from tests.processes import ENGINE, Commands

PYTHON = (sys.executable,)


@pytest.mark.parametrize("page", ["pydantic-ai", "langgraph", "openai-agents"])
def test_the_refund_is_approved_survives_a_kill_is_undone_and_resumes_elsewhere(page, surefoot_server, tmp_path):
    files = dict(
        zip(("shop", "app", "pause"), blocks("python", pages=[ROOT / f"docs/tutorials/{page}.md"]), strict=True)
    )
    for name, block in files.items():
        (tmp_path / f"{name}.py").write_text(block.text.replace('Guard("shop"', f'Guard("{page}"'))
    run = f"{page}-chat-81"
    imports = [module for module in re.findall(r"(?m)^from (\S+)", files["app"].text) if module not in files]
    with Commands(surefoot_server, tmp_path, (*imports, *ENGINE)) as surefoot:

        def waiting_app():
            app = surefoot.spawn("app.py", program=PYTHON)
            app.says(f"surefoot approve {run} ")
            return app, re.search("`surefoot (approve .*?)`", app.err)[1].split()

        app, approve = waiting_app()
        surefoot.run(*approve)
        assert [app.wait().out] == [f"The shop says: {refund.name}\n" for refund in tmp_path.glob("refunds/*")]
        surefoot.run("rollback", run, "--agent", "shop.py", "--yes")
        assert not list(tmp_path.glob("refunds/*"))

        app, approve = waiting_app()
        app.kill()
        surefoot.run(*approve)
        (said,) = surefoot.run("app.py", program=PYTHON).out.splitlines()
        assert "The same write was already made" in said
        (earlier,) = tmp_path.glob("refunds/*")

        assert surefoot.run("pause.py", program=PYTHON).out.startswith("Paused:")
        surefoot.worker("shop.py")
        resumed = surefoot.run("pause.py", program=PYTHON, SUREFOOT_LOCAL_WORKER="off")
        (refund,) = set(tmp_path.glob("refunds/*")) - {earlier}
        assert resumed.out == f"The shop says: {refund.name}\n"
