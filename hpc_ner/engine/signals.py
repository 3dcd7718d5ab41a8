"""Being told to stop. A handler only takes note; the work ends at the next point where that is safe."""

import multiprocessing
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_uint64

TIME_IS_UP = signal.SIGUSR2
REQUEUE_STATUS = 75
"""The exit status on which slurm/task.sbatch requeues its job."""
STOPPED_STATUS = 128 + signal.SIGTERM

_received: set[int] = set()
_pulse = c_uint64()


class Interrupted(BaseException):
    """Not an `Exception`, so that nothing takes it for a failure."""

    def __init__(self) -> None:
        # SIGTERM wins: after a preemption Slurm requeues by itself, and after scancel nobody may.
        self.wants_requeue = _received == {TIME_IS_UP}
        self.exit_status = REQUEUE_STATUS if self.wants_requeue else STOPPED_STATUS


@contextmanager
def noting_signals() -> Iterator[None]:
    wanted = (signal.SIGTERM, signal.SIGINT, TIME_IS_UP)
    before = {number: signal.signal(number, lambda number, _: _received.add(number)) for number in wanted}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def must_stop() -> bool:
    return bool(_received)


def stop_if_told() -> None:
    if _received:
        raise Interrupted


def beat() -> None:
    """A worker's sign of life, given before each pass through the model."""
    _pulse.value += 1
    stop_if_told()


def new_pulse() -> c_uint64:
    """A count of beats that a parent process can read."""
    return multiprocessing.get_context("spawn").RawValue(c_uint64)


def beat_into(pulse: c_uint64) -> None:
    global _pulse
    _pulse = pulse
