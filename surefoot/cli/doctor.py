"""`doctor`."""

import sys


async def doctor() -> int:
    """Check the set-up, and say how to mend it.

    It starts nothing and calls no model. It exits with 1 if something is broken.
    """
    from surefoot.cli.checkup import examine
    from surefoot.cli.screen import Screen

    out, broken = Screen(sys.stdout), False
    marks = {"well": ("✓ ", "green"), "note": ("· ", "yellow"), "broken": ("✗ ", "red")}
    async for finding in examine():
        out.say(out.mark(*marks[finding.health]), (f"{finding.subject:9}", "bold"), finding.fact, hang=11)
        if finding.remedy:
            out.say((finding.remedy, "dim"), indent=11)
        broken |= finding.health == "broken"
    return int(broken)
