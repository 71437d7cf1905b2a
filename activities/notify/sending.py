"""The activities that send notices."""

from collections.abc import Callable
from typing import Any

from surefoot.activities.host import Host


def activities(host: Host) -> list[Callable[..., Any]]:
    return []
