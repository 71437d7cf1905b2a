"""Start, answer and inspect runs: `python starter.py COMMAND` is `surefoot COMMAND`."""

from surefoot.cli import main

if __name__ == "__main__":
    main()
