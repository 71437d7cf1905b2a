"""A script that sets resource limits and then becomes the program: `preexec_fn` can deadlock a threaded worker."""

import os
import resource
import signal
import sys


def main(cpu: str, memory: str, file_size: str, *command: str) -> None:
    limits = {resource.RLIMIT_CPU: int(cpu), resource.RLIMIT_FSIZE: int(file_size), resource.RLIMIT_CORE: 0}
    # Not RLIMIT_AS, since Go and Java reserve far more than they use. Only Linux counts mapped memory as data.
    if sys.platform == "linux":
        limits[resource.RLIMIT_DATA] = int(memory)
    for which, wanted in limits.items():
        limit = min([wanted, *(each for each in resource.getrlimit(which) if each != resource.RLIM_INFINITY)])
        resource.setrlimit(which, (limit, limit))
    # Python ignores these signals, and the program would inherit that setting.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        print(f"{command[0]} could not be started: {error.strerror}.", file=sys.stderr)
        sys.exit(126)


if __name__ == "__main__":
    main(*sys.argv[1:])
