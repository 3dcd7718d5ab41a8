import json

import pytest

from hpc_ner.data.inspection import Capacity, inspect_corpus
from hpc_ner.data.presets import CorpusFile
from hpc_ner.data.readers import Corpus
from hpc_ner.data.splits import find_split, make_pool
from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError
from tests.builders import Study, cli


def test_inspect_counts_repeats_and_takes_a_presets_labels(tmp_path):
    (path := tmp_path / "c.jsonl").write_text('{"tokens": ["Ada", "saw", "cats"], "ner_tags": [2, 0, 7]}\n' * 2)
    assert "--labels" in cli("inspect", path, status=2).stderr
    found = json.loads(cli("inspect", path, "--preset", "multinerd", "--json").stdout)
    assert [found[key] for key in ("sentences", "tokens", "entities", "repeats")] == [2, 6, 4, 1]
    assert (found["types"], found["repairs"]) == ({"ANIM": 2, "PER": 2}, {"entities opened by I-": 2})


def test_inspect_shows_how_the_file_was_understood(tmp_path):
    (path := tmp_path / "c.tsv").write_text("Notes from May\n[b]\x1b\tB-NP\tS-PER\nleft\tB-VP\tO\n")
    said = cli("inspect", path, "--tag-column", "3").stdout
    assert all(part in said for part in ("tabs", "column 3", "BIOES", "1 title line", r"[b]\x1b/B-PER left", "Shots"))


def test_the_rarest_type_bounds_the_shots():
    kinds = ["A"] * 8 + ["B"] * 100
    corpus = Corpus([Sentence((f"w{at}",), (f"B-{kind}",)) for at, kind in enumerate(kinds)])
    assert inspect_corpus(corpus).episodes == [Capacity(ways=2, shots=4, query=32, full_query=32)]


@pytest.mark.parametrize(("respelt", "role"), [("de/test", "test"), ("en/val", "train"), ("de/train", "train")])
def test_a_type_spelt_in_two_ways_across_files_is_never_two_types(tmp_path, respelt, role):
    study = Study(tmp_path, tmp_path)

    def pools(*overrides):
        config = study.load("grid.languages=[en,de]", *overrides)
        splits = [find_split(config, "toy", language, role) for language in ("en", "de")]
        return [make_pool(split, 0, CorpusFile.read).sentences for split in splits]

    clean = pools()
    path = tmp_path / f"{respelt}.conll"
    path.write_text(path.read_text().replace("-PER", "-Per"))
    with pytest.raises(InputError, match=r"type 'PER', and .* has 'Per'.*datasets\.toy\.labels"):
        pools()
    assert pools("datasets.toy.labels=[PER]") == clean
