"""Serve agents: `python worker.py AGENT...` is `surefoot worker AGENT...`."""

import sys

from surefoot.cli import main

if __name__ == "__main__":
    main(["worker", *sys.argv[1:]])
