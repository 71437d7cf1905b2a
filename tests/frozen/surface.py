"""The public surface as lines of `thing: fact`, and the rule by which it may change."""

from tests.frozen import surface_python, surface_wire

REQUIRES = "requires "


def lines():
    return sorted({f"{thing}: {fact}" for thing, fact in (*surface_python.facts(), *surface_wire.facts())})


def broken(frozen, today):
    """A fact may not go, though a requirement may. Only a thing that is new may come with new requirements."""
    things = {line.partition(": ")[0] for line in frozen}

    def is_requirement(line):
        return line.partition(": ")[2].startswith(REQUIRES)

    gone = [line for line in set(frozen) - set(today) if not is_requirement(line)]
    asked = [line for line in set(today) - set(frozen) if is_requirement(line) and line.partition(": ")[0] in things]
    return sorted([f"Gone: {line}" for line in gone] + [f"New: {line}" for line in asked])
