import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import baseline
from benchmarks.plain_loop import agreement
from hpc_ner.data.presets import CorpusFile
from hpc_ner.data.readers import Reading
from hpc_ner.data.tokenizing import Speller
from hpc_ner.run import Run
from tests.builders import cli, read_csv
from tests.conftest import unavailable
from tests.test_grid import assert_seqeval_gives_every_score


@pytest.fixture(scope="module", autouse=True)
def distilbert():
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("distilbert/distilbert-base-multilingual-cased", "config.json")
    except OSError as error:
        unavailable(f"The Hugging Face Hub cannot be reached: {error}")


def test_the_wheel_runs_the_demo_from_an_empty_folder_and_it_learns(tmp_path, tmp_path_factory):
    wheels, installed = tmp_path_factory.mktemp("wheel"), tmp_path_factory.mktemp("installed")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, Path(__file__).parent.parent], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", installed, *wheels.iterdir()], check=True)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(installed)}}
    subprocess.run([sys.executable, "-m", "hpc_ner.submit", "grid"], check=True, **options)
    assert (tmp_path / "results" / "demo" / "report" / "report.html").exists()
    cli("init", "copy", **options)
    assert all((tmp_path / "copy" / name).exists() for name in ("slurm/task.sbatch", "configs/sites/example.yaml"))
    rows = read_csv(tmp_path / "results" / "demo" / "report" / "summary.csv")
    assert len(rows) == 16
    for row in rows:
        assert (float(row["f1"]) > 0.35) == (row["method"] == "ridge" or row["protocol"] == "from-en"), row


@pytest.mark.parametrize("name", ["answerdotai/ModernBERT-base", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_tokenizers_give_real_sentences_their_own_tokens(corpora, name):
    from huggingface_hub import snapshot_download

    speller = Speller(Path(snapshot_download(name, allow_patterns=["*config.json", "tokenizer.json"])), name)
    corpus = CorpusFile(corpora / "formats" / "uner_de_pud.iob2", Reading(), False).read()
    sentences = [sentence.words for sentence in corpus.sentences]
    expected = speller.tokenizer(list(map(" ".join, sentences)), add_special_tokens=False)["input_ids"]
    assert [sentence.pieces.tolist() for sentence in speller.spell_sentences(sentences)] == expected


def test_real_weights_on_a_real_corpus_agree_with_the_plain_loop(tmp_path, corpora):
    settings = [f"datasets.wikineural.root={corpora / 'wikineural'}", f"output={tmp_path / 'run'}", "precision=fp32"]
    settings += ["grid.models=[distilbert]", "grid.languages=[de]", "grid.shots=[5]", "episodes.test=2", "device=cpu"]
    cli("grid", "no-training", *settings)
    cli("export", tmp_path / "run", "--predictions", tmp_path / "p.jsonl")
    assert_seqeval_gives_every_score(tmp_path / "run", tmp_path / "p.jsonl")
    run = Run.open(tmp_path / "run")
    assert agreement(run, baseline.load(run, "cpu", "fp32", 99)()) >= 0.999
    assert max(float(row["f1"]) for row in read_csv(run.report / "summary.csv")) > 0.45
