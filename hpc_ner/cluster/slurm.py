"""Tasks as submitit job arrays, and the reducer as a job that follows them."""

import shutil
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from hpc_ner import console
from hpc_ner.cluster.inside import run_reducer, run_tasks
from hpc_ner.cluster.jobs import Flight, Job, array_of, ask_slurm, in_flight, read_jobs, write_jobs
from hpc_ner.cluster.limits import name_misfit, pack, read_limits
from hpc_ner.cluster.scripts import clean_environment, reducer_script, task_script
from hpc_ner.errors import InputError, WorkError
from hpc_ner.run import Plan, Run, Task
from hpc_ner.storage import digest, write_json


def require_slurm() -> None:
    if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scontrol"))):
        raise InputError("cluster.backend is slurm, but sbatch is not on PATH. Use a login node, or backend local.")


def submit(run: Run, plan: Plan, tasks: Sequence[Task]) -> None:
    """Of the unfinished `tasks`, submit those that no job in flight will finish, then a reducer that waits for all."""
    submission = _Submission(run, plan)
    submission.cancel_needless(tasks)
    if not tasks:
        return
    fresh = [task for task in tasks if not submission.is_covered(task)]
    if len(fresh) < len(tasks):
        console.say(f"{len(tasks) - len(fresh)} of {len(tasks)} tasks are already queued or running.")
    try:
        with clean_environment(plan.config.cluster):
            if fresh:
                submission.submit_tasks(fresh)
            submission.submit_reducer()
    except FailedJobError as error:
        said = " ".join(str(error).split())
        advice = (
            "Under a submit limit, set cluster.max_jobs; the reducer, with no GPU, may need cluster.merge_partition."
        )
        if "node configuration is not available" in said and not all(map(submission.is_covered, fresh)):
            advice = name_misfit(plan.config.cluster)
        raise InputError(
            f"Slurm refused a job: {said}. {advice} `hpc-ner doctor` checks the rest. "
            "Running grid again submits only what is not queued yet."
        ) from error


class _Submission:
    def __init__(self, run: Run, plan: Plan) -> None:
        self._run, self._plan, self._cluster = run, plan, plan.config.cluster
        self._jobs, self._flying = read_jobs(run), in_flight(run)
        self._ignored = {job for job, flight in self._flying.items() if flight.is_reducer}
        """Jobs that nothing need wait for."""

    def is_covered(self, task: Task) -> bool:
        job = self._jobs.tasks.get(task.id)
        if job is None or job.id not in self._flying or job.work != self._work(task):
            return False
        progress = self._run.read_progress(task)
        return self._flying[job.id].will_work and (progress.state, progress.job) != ("failed", job.id)

    def cancel_needless(self, unfinished: Sequence[Task]) -> None:
        """Waiting jobs of earlier grids. A task keeps its place in the queue, but no follower with outdated work."""
        known = {job for task_id in self._jobs.tasks for job in self._flying_for(task_id)}
        planned = {job for task in self._plan.tasks for job in self._flying_for(task.id)}
        needed: set[str] = set()
        for task in unfinished:
            own = self._flying_for(task.id)
            needed.update(own if self.is_covered(task) else own[:-1] or own)
        if waiting := self._waiting(known - needed):
            self._cancel(waiting)
            console.say(f"Cancelled {console.count(len(waiting), 'waiting job')} that this grid no longer holds.")
        if running := sorted(self._flying.keys() & (known - planned)):
            console.say(f"Jobs of an earlier grid still run. To stop them: scancel {' '.join(running)}")
            self._ignored.update(running)

    def submit_tasks(self, tasks: Sequence[Task]) -> None:
        # A task whose earlier job is still in flight follows that job, and must not hold up the others.
        groups = [[task for task in tasks if bool(self._flying_for(task.id)) == follows] for follows in (False, True)]
        groups = [group for group in groups if group]
        old_reducers = self._waiting({job for job, flight in self._flying.items() if flight.is_reducer})
        limits = read_limits(self._cluster, len(self._flying))
        room = limits.room + len(old_reducers) - 1
        if room < len(groups):
            raise WorkError(
                "Your queued jobs leave no room under the submit limit. Run grid again once some have ended."
            )
        self._cancel(old_reducers)
        for at, group in enumerate(groups):
            share = room if at == len(groups) - 1 else max(1, room * len(group) // len(tasks))
            packs = pack(group, [task.cost for task in group], share)
            room -= len(packs)
            for start in range(0, len(packs), limits.array_size):
                self._submit_array(packs[start : start + limits.array_size])

    def submit_reducer(self) -> None:
        if not self._jobs.reducer or not self._waiting({self._jobs.reducer.id}):
            script = reducer_script(self._run, self._cluster, self._arrays())
            self._jobs.reducer = self._describe(script.executor().submit(run_reducer, str(self._run.root)))
            write_jobs(self._run, self._jobs)
        console.say(f"Job {self._jobs.reducer.id} will write the report to {self._run.report}.")

    def _submit_array(self, packs: list[list[Task]]) -> None:
        run, tasks = self._run, [task for own in packs for task in own]
        earlier = {task.id: self._flying_for(task.id) for task in tasks}
        # A throttle holds within one array only.
        after = self._arrays() if self._cluster.max_parallel else sorted(set().union(*earlier.values()))
        script = task_script(run, self._cluster, after)
        write_json(script.folder / "plan.json", Plan(config=self._plan.config, tasks=tasks))
        call = partial(run_tasks, str(run.root), str(script.folder / "plan.json"))
        submitted = script.executor().map_array(call, [[task.id for task in own] for own in packs])
        for own, job in zip(packs, submitted, strict=True):
            for task in own:
                self._jobs.tasks[task.id] = self._describe(job, work=self._work(task), follows=earlier[task.id])
            self._flying[job.job_id] = Flight("PENDING", "", is_reducer=False)
        write_jobs(run, self._jobs)
        packed = f", packed into {len(packs)} for the submit limit," if len(packs) < len(tasks) else ""
        console.say(f"Submitted {console.count(len(tasks), 'task')}{packed} as job {array_of(submitted[0].job_id)}.")

    def _work(self, task: Task) -> str:
        return digest(task.evaluations, self._plan.config.episodes.test)

    def _describe(self, job: submitit.Job[Any], **more: Any) -> Job:
        return Job(id=job.job_id, log=str(job.paths.stdout.relative_to(self._run.root)), **more)

    def _flying_for(self, task_id: str) -> list[str]:
        """Oldest first."""
        job = self._jobs.tasks.get(task_id)
        return [own for own in (*job.follows, job.id) if own in self._flying] if job else []

    def _arrays(self) -> list[str]:
        return sorted({array_of(job) for job in self._flying.keys() - self._ignored})

    def _waiting(self, jobs: set[str]) -> list[str]:
        return [job for job, flight in self._flying.items() if job in jobs and flight.state == "PENDING"]

    def _cancel(self, jobs: list[str]) -> None:
        if jobs:
            ask_slurm("scancel", *jobs)
        for job in jobs:
            del self._flying[job]


def wait(run: Run, message: str = "Waiting for Slurm (Ctrl-C leaves the jobs running)") -> None:
    pause = 1.0
    with console.working(message):
        while True:
            try:
                if not in_flight(run):
                    return
            except WorkError as error:
                console.complain(f"{error} Asking again.")
            time.sleep(pause)
            pause = min(30.0, pause * 1.05)
