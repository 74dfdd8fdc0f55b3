"""A small process that outlives `collect`. It is run as a script, and imports only the standard library.

Arguments: the descriptor for its answers, then those of the command's stdout and stderr, if it is to see to them.
Orders, one a line: `+GROUP` and `-GROUP` for a process group to end with `collect`; `?` for the signals that came;
`.` when `collect` ends by itself.
"""

import os
import signal
import sys
import threading
from contextlib import suppress


def main() -> None:
    answers, *outputs = map(int, sys.argv[1:])
    groups, was_killed = set(), True
    for order in sys.stdin:
        if order[0] == "+":
            groups.add(int(order[1:]))
        elif order[0] == "-":
            groups.discard(int(order[1:]))
        elif order[0] == "?":
            # It was started with them blocked, so they wait here.
            came = [signal.sigwait([number]) for number in signal.sigpending()]
            with suppress(OSError):
                os.write(answers, bytes([len(came), *came]))
        else:
            was_killed = False
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for target, source in enumerate(outputs, start=1):
        if not was_killed:  # whoever reads our output must not wait for what the command left running
            os.dup2(os.open(os.devnull, os.O_WRONLY), target)
        threading.Thread(target=pass_on, args=(source, target)).start()


def pass_on(source: int, target: int) -> None:
    """With nobody reading, the writer would die of SIGPIPE."""
    with suppress(OSError):
        while data := os.read(source, 1 << 16):
            with suppress(OSError):
                while data:
                    data = data[os.write(target, data) :]


if __name__ == "__main__":
    main()
