"""Imports a package's public names on first use, so that `surefoot --help` and pytest start without Temporal."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module


def lazy_exports(package: str, names_by_module: Mapping[str, Sequence[str]]) -> Callable[[str], object]:
    """Returns the `__getattr__` function for the package."""
    module_of = {name: module for module, names in names_by_module.items() for name in names}

    def load(name: str) -> object:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{module_of[name]}"), name)

    return load
