import dataclasses
import re
import shutil
import subprocess
from pathlib import Path
from typing import get_args, get_origin

from hpc_ner.config import Config
from hpc_ner.config_loading import load_config
from tests.builders import activated, read_csv, read_jsonl

ROOT = Path(__file__).parent.parent


def defaults(kind, prefix=""):
    for field in dataclasses.fields(kind):
        key, entry = prefix + field.name, get_args(field.type)[1] if get_origin(field.type) is dict else None
        if dataclasses.is_dataclass(entry):
            yield from defaults(entry, f"{key}.NAME.")
        elif dataclasses.is_dataclass(field.type) and key != "protocols.NAME.train":
            yield from defaults(field.type, f"{key}.")
        else:
            yield key, getattr(kind(), field.name)


def test_the_config_reference_has_every_key_and_its_default():
    rows = [
        line.split("|")[1:3] for line in (ROOT / "docs" / "config.md").read_text().splitlines() if line[:3] == "| `"
    ]
    documented = {key: default for keys, default in rows for key in re.findall("`(.+?)`", keys)}
    for key, default in defaults(Config):
        assert key in documented
        if default not in (None, "", [], {}) and not dataclasses.is_dataclass(default):
            assert documented[key].strip(" `") == str(default).replace("'", ""), key


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "results" / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_configs_of_the_readme_and_the_results_load(tmp_path, monkeypatch):
    monkeypatch.setenv("HPC_NER_DATA", "corpora")
    for at, text in enumerate(blocks("README.md", "yaml")):
        (tmp_path / f"{at}.yaml").write_text(text)
    for path in [tmp_path / "0.yaml", *tmp_path.glob("[1-9].yaml"), *(ROOT / "results").glob("*.yaml")]:
        assert load_config([str(path)]).datasets


def test_the_commands_of_the_pages_on_data_reports_exchange_and_tagging_run(study, tiny_models):
    folder, pages = study.folder, ("data", "reports", "exchange", "tagging")
    study.complete(f"output={folder / 'results/study'}", "grid.shots=[1,5]")
    for name in "ab":
        (folder / "results" / name).symlink_to("study")
    shutil.copytree(folder / "de", folder / "clinic/de")
    shutil.copy(folder / "en/val.conll", folder / "examples.conll")
    (folder / "news.txt").write_text("Ada went to Rome.\n")
    ask = "def ask(support, words):\n    return ['O'] * len(words)\n"
    (folder / "my_llm.py").write_text(ask + blocks("docs/exchange.md", "python")[0])

    script = "".join(own for page in pages for own in blocks(f"docs/{page}.md", "sh") if "apt-get" not in own)
    script = script.replace("hpc-ner tag ", f"hpc-ner tag --model {tiny_models('bert')} ")
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=activated(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {row["method"] for row in read_csv(folder / "paper/summary.csv")} == {"ridge"}
    assert {row["model"] for row in read_csv(folder / "results/study/report/summary.csv")} == {"tiny", "my-llm"}
    assert read_jsonl(folder / "entities.jsonl")[0]["text"] == "Ada went to Rome."
