"""Stop all of a run's work. Tasks save first, so `grid` takes them up again."""

import os
import signal
import socket
from contextlib import suppress

from hpc_ner import console
from hpc_ner.cluster.jobs import array_of, ask_slurm, in_flight
from hpc_ner.errors import WorkError
from hpc_ner.locks import is_held
from hpc_ner.run import Run

ROUNDS = 5
"""A job that is requeueing itself can outlive one scancel."""


def cancel(run: Run) -> None:
    cancelled: set[str] = set()
    for _ in range(ROUNDS):
        flying = {job: flight for job, flight in in_flight(run).items() if flight.will_work or job not in cancelled}
        if not flying:
            break
        # The reducer first, or the others' end would start it.
        ask_slurm("scancel", *dict.fromkeys(map(array_of, sorted(flying, key=lambda job: not flying[job].is_reducer))))
        cancelled.update(flying)
    else:
        raise WorkError(f"Slurm did not cancel job {next(iter(flying))}. Is it yours?")
    signalled = 0
    for task in run.read_plan().tasks:
        progress = run.read_progress(task)
        if progress.state != "running" or progress.job in cancelled or not is_held(run.task_lock(task)):
            continue
        if progress.job and array_of(progress.job) != progress.job:  # the template's, which SIGTERM would requeue
            ask_slurm("scancel", array_of(progress.job))
            cancelled.add(progress.job)
        elif progress.host == socket.gethostname() and progress.pid and progress.pid > 1:
            with suppress(ProcessLookupError):
                os.kill(progress.pid, signal.SIGTERM)
            signalled += 1
        else:
            way = f"Its job is {progress.job}: use scancel." if progress.job else "Run cancel there."
            console.say(f"{task.name} runs on {progress.host}, but grid did not submit it. {way}")
    if cancelled or signalled:
        what = console.count(len(cancelled), "job") if cancelled else console.count(signalled, "task")
        console.say(f"Cancelled {what}. Running tasks save their work first; grid takes it up again.")
    else:
        console.say("There was nothing to cancel.")
