"""How today's JSON differs from what was recorded. A new field is no difference."""

import json


def changes(then, now, path=""):
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key in now:
                yield from changes(value, now[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(then, list) and isinstance(now, list):
        if len(then) != len(now):
            yield f"{path} had {len(then)} items, and has {len(now)}"
        for index, pair in enumerate(zip(then, now, strict=False)):
            yield from changes(*pair, f"{path}[{index}]")
    elif then != now or isinstance(then, bool) != isinstance(now, bool):
        yield f"{path} was {json.dumps(then)[:200]}, and is {json.dumps(now)[:200]}"
