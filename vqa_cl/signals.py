"""SIGINT and SIGTERM. Both end a command as KeyboardInterrupt, but training saves first.

The signals that submitit handles stay its own, since it requeues the job. Training saves before it
passes them on.
"""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@contextmanager
def stop_at_once() -> Iterator[None]:
    def stop(number: int) -> None:
        raise Stopped(number)

    with _handled_by(stop, {*SIGNALS} - _of_submitit()):
        yield


@contextmanager
def held() -> Iterator[list[int]]:
    """Signals go into the yielded list, and take effect after the block."""
    caught: list[int] = []
    theirs = _of_submitit()
    with _handled_by(caught.append, {*SIGNALS} | theirs):
        yield caught
    for number in caught:
        if number not in theirs:
            raise Stopped(number)
        signal.raise_signal(number)


def _of_submitit() -> set[int]:
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    return {
        n
        for n, handler in handlers.items()
        if getattr(handler, "__module__", "") == "submitit.core.job_environment"
    }


@contextmanager
def _handled_by(handler: Callable[[int], object], numbers: Iterable[int]) -> Iterator[None]:
    ours = numbers if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda n, _: handler(n)) for number in ours}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
