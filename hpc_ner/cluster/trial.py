"""`doctor --test-job`: one job that trains each of the grid's models for a step and tests it, as a task would."""

from dataclasses import replace
from pathlib import Path

from hpc_ner.cluster import slurm
from hpc_ner.cluster.inside import run_tasks
from hpc_ner.cluster.jobs import ask_slurm, job_name, last_lines
from hpc_ner.cluster.planning import prepare
from hpc_ner.cluster.scripts import clean_environment, task_script
from hpc_ner.cluster.snapshot import snapshot_package
from hpc_ner.config import BUILT_IN_METHODS, Config, Episodes, Grid, Protocol, Train
from hpc_ner.config_loading import load_config
from hpc_ner.errors import WorkError
from hpc_ner.report.records import read_provenance
from hpc_ner.report.wording import listed
from hpc_ner.run import Plan, Run

MINUTES_A_MODEL = 10


def run_trial(config: Config, folder: Path) -> str:
    config, run = _shrink(config, folder), Run.create(folder)
    plan = prepare(run, config)
    snapshot_package(run)
    script = task_script(run, config.cluster)
    script = replace(script, options=script.options | {"teardown": None})  # it is never requeued
    with clean_environment(config.cluster):
        job = script.executor().submit(run_tasks, str(run.root), str(run.plan), [task.id for task in plan.tasks])
    try:
        slurm.wait(run, f"Waiting for test job {job.job_id}")
    finally:
        ask_slurm("scancel", f"--name={job_name(run)}")
    if not job.paths.stdout.exists():
        raise WorkError(f"it wrote no log. Do the compute nodes share {run.root.parent}?")
    return _describe_outcome(run, plan, job.paths.stdout)


def _shrink(config: Config, folder: Path) -> Config:
    """The study's models, settings and resources on the demo's sample, so that no corpus has to be read."""
    demo = load_config(["demo"])
    protocols = (config.protocols[name] for name in config.grid.protocols)
    train = next((protocol.train for protocol in protocols if protocol.kind != "none"), Train())
    one_step = replace(train, max_episodes=train.episodes_per_step, languages=None, keep_weights=False)
    # A plug-in may depend on the study's own types.
    methods = [method for method in config.grid.methods if method in BUILT_IN_METHODS] or demo.grid.methods
    models = config.models or demo.models
    minutes = min(MINUTES_A_MODEL * len(models), config.cluster.timeout_min)
    return replace(
        config,
        output=str(folder),
        datasets=demo.datasets,
        models=models,
        grid=Grid(models=list(models), languages=["en"], shots=[1], methods=methods, protocols=["seen"]),
        episodes=Episodes(test=1, val=1, query=8),
        augment=demo.augment,
        protocols={"seen": Protocol(train=one_step)},
        cluster=replace(config.cluster, timeout_min=minutes),
    )


def _describe_outcome(run: Run, plan: Plan, job_log: Path) -> str:
    for task in plan.tasks:
        if (progress := run.read_progress(task)).state != "done":
            log = run.log(task) if run.log(task).exists() else job_log
            cause = f"did not finish in {plan.config.cluster.timeout_min} minutes" if progress.host else "did not start"
            cause = f"failed: {progress.error}" if progress.state == "failed" else cause
            raise WorkError("\n".join([f"{task.model.source} {cause.rstrip('.')}. Its log ends:", *last_lines(log, 8)]))
    (used,) = read_provenance(run.records(task.evaluations[0]))
    return (
        f"trained {listed(plan.config.models, 40)} for one DeepSpeed step, then tested, on {progress.host} "
        f"({used['hardware']}; torch {used['torch']}, transformers {used['transformers']})."
    )
