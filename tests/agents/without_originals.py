"""The command line, in a process where the ready-made agents cannot be imported."""

import sys

from surefoot.cli import main

assert "surefoot.agents" not in sys.modules
sys.modules["surefoot.agents"] = None
del sys.path[0]  # Python put this script's folder on the import path.
main()
