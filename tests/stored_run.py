"""Write a small study and its run folder as one archive, for test_stored_runs.py to open in every later release.

    python -m tests.stored_run

Run it with a release's own code and libraries. Never write an archive again.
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

from hpc_ner import __version__
from hpc_ner.data.tags import spans_of
from hpc_ner.engine.signals import Interrupted
from hpc_ner.engine.task import run_task
from hpc_ner.engine.workers import work_here
from tests.builders import Study, cli, read_jsonl, save_tiny_model


def save_narrow_model(kind, folder):
    import transformers  # not above: the tokenizing process imports this file too, and must not find torch

    model = save_tiny_model(kind, folder)
    narrow = transformers.AutoConfig.from_pretrained(model, hidden_size=12, intermediate_size=12)
    transformers.AutoModel.from_config(narrow).save_pretrained(model)


def describe_study(folder):
    save_narrow_model("xlm-roberta", folder / "model")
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


def add_second_run(study):
    """Two byte-level tokenizers, and an outside system that gives gold in lower case and invents an entity."""
    values = json.loads(study.config.read_text()) | {"output": "second", "precision": "fp32"}
    values["models"] = {kind: kind for kind in ("roberta", "modernbert")}
    values["grid"] = {"models": list(values["models"]), "languages": ["en"], "shots": [1]}
    for kind in values["models"]:
        save_narrow_model(kind, study.folder / kind)
    study.config = study.folder / "second.yaml"
    study.config.write_text(json.dumps(values, indent=1))
    cli("grid", study.config)
    lines = read_jsonl(study.folder / "expected" / "episodes" / "toy.en.1shot.jsonl")
    for line in lines:
        line["entities"] = [
            [{"text": " ".join(words[start:end]), "type": kind.lower()} for start, end, kind in spans_of(tags)]
            for words, tags in zip(line["query"]["word"], line["query"]["bio"], strict=True)
        ]
        line["entities"][0].append({"text": "Atlantis", "type": "loc"})
    (answers := study.folder / "expected" / "second-answers.jsonl").write_text("\n".join(map(json.dumps, lines)))
    cli("score", study.folder / "second", answers, "--name", "llm")


def pack(folder, archive):
    """With nothing in it that tells of this machine."""
    for part in (*folder.glob("*/code"), *folder.glob("*/report")):
        shutil.rmtree(part)
    for path in (*folder.rglob("*.json"), *folder.rglob("*.yaml"), *folder.rglob("*.log")):
        text = path.read_text()
        path.write_text(text.replace(str(folder), "/study").replace(f'"{socket.gethostname()}"', '"node1"'))
    with tarfile.open(archive, "x:xz") as file:
        file.add(folder, ".", filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        study = describe_study(Path(name).resolve())
        work(study)
        score_and_export(study, study.folder / "expected")
        add_second_run(study)
        pack(study.folder, Path(__file__).with_name(f"stored-run-{__version__}.tar.xz"))
