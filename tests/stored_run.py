"""Write a small study and its run folder as one archive, for test_stored_runs.py to open in every later release.

    python -m tests.stored_run

Run it once for each format, with the code of the first release that writes that format. Never write an archive again.
"""

import json
import shutil
import signal
import socket
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from hpc_ner.engine.signals import Interrupted
from hpc_ner.engine.task import run_task
from hpc_ner.engine.workers import work_here
from hpc_ner.storage import FORMAT_VERSION
from tests.builders import Study, cli, read_jsonl, save_tiny_model


def describe_study(folder):
    import transformers  # not above: the tokenizing process imports this file too, and must not find torch

    model = save_tiny_model("bert", folder / "model")
    narrow = transformers.AutoConfig.from_pretrained(model, hidden_size=12, intermediate_size=12)
    transformers.AutoModel.from_config(narrow).save_pretrained(model)
    study = Study(folder, "model")
    shutil.rmtree(folder / "de")
    values = json.loads(study.config.read_text()) | {"precision": "auto"}
    values["grid"] |= {"protocols": ["none", "seen"], "seeds": [0, 1]}
    values["train"]["max_episodes"] = 12
    study.config.write_text(json.dumps(values, indent=1))
    return study


def work(study):
    """Every task to its end, but the training of seed 1 only to its second validation."""
    from hpc_ner.engine.learner import Learner

    run, plan = study.prepare()
    (stopped,) = (task for task in plan.tasks if task.training and task.training.seed)
    for task in plan.tasks:
        if task is not stopped:
            run_task(run, plan.config, task, work_here)
    validate, is_due = Learner.validate, iter([False, True])

    def validate_or_stop(*given):
        if next(is_due):
            signal.raise_signal(signal.SIGTERM)
        return validate(*given)

    with patch.object(Learner, "validate", validate_or_stop), suppress(Interrupted):
        run_task(run, plan.config, stopped, work_here)


def score_and_export(study, expected):
    """The outside system is right on every other sentence, and finds nothing in the rest."""
    cli("export", study.output, "--episodes", expected / "episodes")
    lines = read_jsonl(expected / "episodes" / "toy.en.1shot.jsonl")
    for line in lines:
        line["predicted"] = [tags if at % 2 else ["O"] * len(tags) for at, tags in enumerate(line["query"]["bio"])]
    (expected / "answers.jsonl").write_text("\n".join(map(json.dumps, lines)))
    cli("score", study.output, expected / "answers.jsonl", "--name", "rules")
    cli("export", study.output, "--predictions", expected / "predictions.jsonl")
    (expected / "status.json").write_text(json.dumps(study.status()))
    for name in ("summary.csv", "episodes.csv"):
        shutil.copy(study.output / "report" / name, expected)


def pack(folder, archive):
    """With nothing in it that tells of this machine."""
    for part in ("code", "report"):
        shutil.rmtree(folder / "run" / part)
    for path in (*folder.rglob("*.json"), *folder.rglob("*.yaml")):
        text = path.read_text()
        path.write_text(text.replace(str(folder), "/study").replace(f'"{socket.gethostname()}"', '"node1"'))
    with tarfile.open(archive, "x:xz") as file:
        file.add(folder, ".", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        study = describe_study(Path(name).resolve())
        work(study)
        score_and_export(study, study.folder / "expected")
        pack(study.folder, Path(__file__).with_name(f"stored-run-{FORMAT_VERSION}.tar.xz"))
