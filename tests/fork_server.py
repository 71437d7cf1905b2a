"""Starts Python scripts by forking a process that has already made their imports, which are most of a start's cost.

Each script is still a real process, with its own arguments, environment, folder, streams, signals and exit. A test of
what a process imports, or of what differs between interpreters, such as the order of a set, must start a new one.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path


class Forked:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, modules, argv, env, cwd, streams, new_session=False):
        interpreter = tuple(sorted(each for each in env.items() if each[0].startswith(("PYTHON", "LD_"))))
        self._channel, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server(modules, interpreter), [b"."], [theirs.fileno(), *streams])
        self._channel.sendall(json.dumps([argv, env, str(cwd), new_session]).encode() + b"\n")
        self.pid, self.returncode = self._read_number(), None

    def poll(self):
        if self.returncode is None:
            waiting = select.poll()
            waiting.register(self._channel, select.POLLIN)
            return self.wait() if waiting.poll(0) else None
        return self.returncode

    def wait(self):
        if self.returncode is None:
            with self._channel:
                self.returncode = self._read_number()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _read_number(self):
        number = self._channel.recv(8, socket.MSG_WAITALL)
        assert number, "The fork server has failed. Its traceback is in the captured standard error."
        return int(number)


@functools.cache
def _server(modules, interpreter):
    """Python and the dynamic linker read their variables only at the start, so each set of them needs a server."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno()), *modules]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "pass_fds": [theirs.fileno()]}
        process = subprocess.Popen(command, env=dict(interpreter), **streams)
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _serve(requests):
    """Returns only in a new process, with its channel and streams. The server exits when the tests do."""
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            requests.close()
            return socket.socket(fileno=descriptors[0]), descriptors[1:]
        for each in descriptors:
            os.close(each)
        _reap()
    _reap()
    os._exit(0)


def _reap():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _fork_and_report(channel, streams):
    """Returns only in the child. Only a parent can learn an exit code, so this process stays to pass the code on."""
    if pid := os.fork():
        for each in streams:
            os.close(each)
        with contextlib.suppress(OSError):
            channel.sendall(b"%8d" % pid)
            channel.sendall(b"%8d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    channel.close()


def _reopened(stream, buffering=-1):
    """A stream remembers whether its file is a terminal, and whether it can seek."""
    return open(stream.fileno(), stream.mode, buffering, stream.encoding, stream.errors, closefd=False)


def _main(requests, *modules):
    for module in modules:
        importlib.import_module(module)
    gc.freeze()
    channel, streams = _serve(socket.socket(fileno=int(requests)))
    with channel.makefile("rb") as request:
        argv, env, cwd, new_session = json.loads(request.readline())
    _fork_and_report(channel, streams)

    for number, each in enumerate(streams):
        os.dup2(each, number)
        os.close(each)
    sys.stdin = sys.__stdin__ = _reopened(sys.stdin)
    sys.stdout = sys.__stdout__ = _reopened(sys.stdout)
    sys.stderr = sys.__stderr__ = _reopened(sys.stderr, buffering=1)
    if new_session:
        os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[:] = argv
    script = Path(argv[0]).resolve()
    sys.path.insert(0, str(script.parent))
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    _main(*sys.argv[1:])
