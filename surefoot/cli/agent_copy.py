"""The files of `surefoot init --from AGENT`: a ready-made agent as a project of its own."""

import re
from importlib.resources import files
from pathlib import Path

from surefoot.core.errors import DefinitionError
from surefoot.runtime.loading import READY_MADE

_SOURCE = "surefoot.agents"

_AGENT = '''\
"""A copy of Surefoot's `{name}` agent. Its definition is in {package}/{module}/__init__.py."""

from {package}.{module} import agent

__all__ = ["agent"]
'''

_EVALS = '''\
"""Run with: surefoot eval evals.py. The cases are in {package}/{module}/suite.py."""

import os

from {package}.{module}.suite import suite

__all__ = ["suite"]

# The cases make real writes, so they must not see the settings of your real services and mail server.
for variable in list(os.environ):
    if variable.startswith(("SUREFOOT_{prefix}_", "SUREFOOT_SMTP_")):
        del os.environ[variable]
'''


def project_files(name: str) -> dict[Path, str]:
    """The text of each file, by its path in the project. It includes the shared packages that the agent imports."""
    if name not in READY_MADE:
        raise DefinitionError(f"There is no ready-made agent {name!r}. Pass --from one of: {', '.join(READY_MADE)}.")
    module = name.replace("-", "_")
    # The suffix keeps `calendar` from hiding the standard library's module.
    package = f"{module}_agent"
    names = {"name": name, "module": module, "package": package, "prefix": module.upper()}
    project = {
        Path("agent.py"): _AGENT.format(**names),
        Path("evals.py"): _EVALS.format(**names),
        Path(package, "__init__.py"): "",
    }
    needed = [module]
    for subpackage in needed:
        for file in files(_SOURCE).joinpath(subpackage).iterdir():
            if file.name.endswith(".py"):
                text = file.read_text(encoding="utf-8")
                needed += set(re.findall(rf"from {_SOURCE}\.(\w+)", text)) - set(needed)
                text = text.replace(f"surefoot eval {name}", "surefoot eval evals.py")
                project[Path(package, subpackage, file.name)] = text.replace(_SOURCE, package)
    return project
