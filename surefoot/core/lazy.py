"""Imports a package's public names on first use, so that `surefoot --help` and pytest start without Temporal."""

import ast
import functools
import pkgutil
from collections.abc import Callable
from importlib import import_module


def lazy_exports(package: str) -> Callable[[str], object]:
    """The package's `__getattr__`. Its names, and its `__all__`, come from its `from M import X as X` lines."""

    @functools.cache
    def modules() -> dict[str, str]:
        tree = ast.parse(pkgutil.get_data(package, "__init__.py") or b"")
        imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
        return {alias.name: str(node.module) for node in imports for alias in node.names if alias.asname}

    def load(name: str) -> object:
        if name == "__all__":
            return sorted(modules())
        if name.startswith("_") or name not in modules():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(modules()[name]), name)

    return load
