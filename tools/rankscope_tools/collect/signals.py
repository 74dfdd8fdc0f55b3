"""Passes each signal on to the command, unless it got that signal by itself.

A terminal signals a process group, Slurm and systemd often every process, and `kill` only one. The receiver cannot tell
which it was, so two idle processes stand by: one in our group, and one outside it.
"""

import os
import resource
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from rankscope_tools.collect.keeper import Keeper

_ASK_TO_STOP = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_PASSED_ON = {*_ASK_TO_STOP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU, signal.SIGABRT}
_SENDER_S = 0.2  # for a sender to go through all the processes of a job


class Stop(NamedTuple):
    number: signal.Signals
    time_s: float


class Signals:
    def __init__(self, outside: Keeper) -> None:
        self.stop: Stop | None = None  # the latest request to stop
        # Called with the signal, and with whether our whole process group got it.
        self.deliver: Callable[[int, bool], None] = lambda number, to_group: None
        self._outside, self._inside = outside, Keeper(in_our_group=True)
        self._arrivals, arriving = os.pipe()
        os.set_blocking(arriving, False)
        signal.set_wakeup_fd(arriving)
        # One that is ignored, as under nohup, stays so for the command.
        self._caught = {number for number in _PASSED_ON if signal.getsignal(number) is not signal.SIG_IGN}
        for number in self._caught:
            signal.signal(number, self._note)
        os.register_at_fork(after_in_child=self._release)
        threading.Thread(target=self._pass_on, daemon=True).start()

    def close(self) -> None:
        self._inside.close()

    def _note(self, number: int, _: object) -> None:
        if number in _ASK_TO_STOP:
            self.stop = Stop(signal.Signals(number), time.time())

    def _pass_on(self) -> None:
        while first := os.read(self._arrivals, 1):
            time.sleep(_SENDER_S)
            more = os.read(self._arrivals, 256) if _has_more(self._arrivals) else b""
            to_all, to_group = self._outside.signals(), self._inside.signals()
            for number in dict.fromkeys(first + more):
                if number in self._caught and number not in to_all:
                    with suppress(OSError):
                        self.deliver(number, number in to_group)

    def _release(self) -> None:
        """The workers that read a bundle are forked, and a signal to one of them is not for the command."""
        signal.set_wakeup_fd(-1)
        for number in self._caught:
            signal.signal(number, signal.SIG_DFL)


def _has_more(descriptor: int) -> bool:
    return bool(select.select([descriptor], [], [], 0)[0])


def die_of(number: int) -> None:
    """So that whoever waits for us sees what they would have seen of the command."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would overwrite the command's
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
