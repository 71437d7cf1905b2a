"""A process that imports Surefoot once, and forks a worker or a caller for each order. `launcher.py` starts it.

Imports are most of what a worker's start costs, and the suite starts hundreds of workers. Orders arrive on standard
input and news leaves on standard output, each as a line of JSON. This file runs under 0.1 too.
"""

import gc
import json
import os
import select
import signal
import sys
import traceback
from functools import partial

from tests.chaos import worker
from tests.chaos.mutating import Edit, swap_code


def main(edits):
    news = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def tell(number, event, value=None):
        os.write(news, json.dumps([number, event, value]).encode() + b"\n")

    for edit in json.loads(edits):
        swap_code(Edit(*edit))
    children, unread = {}, b""
    try:
        while True:
            if select.select([sys.stdin], [], [], 0.02)[0]:
                # The pipe closes however the suite ends, even by kill -9.
                if not (data := os.read(sys.stdin.fileno(), 65536)):
                    return
                *orders, unread = (unread + data).split(b"\n")
                for number, job, arguments, settings in map(json.loads, orders):
                    os.environ.update(settings)
                    pid = _fork(getattr(worker, job)(partial(tell, number, "stopping"), *arguments))
                    children[pid] = number
                    tell(number, "started", pid)
            while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                tell(children.pop(ended[0]), "exited", os.waitstatus_to_exitcode(ended[1]))
    finally:
        for pid in children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _fork(run):
    # Otherwise each child's first collection would walk, and so copy, all that was imported.
    gc.freeze()
    if pid := os.fork():
        return pid
    code = 1
    try:
        run()
        code = 0
    except SystemExit as error:
        code = error.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
