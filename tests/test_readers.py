import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from hpc_ner.data.presets import PRESETS
from hpc_ner.data.readers import Reading, read_corpus
from hpc_ner.data.tags import Sentence, to_bio
from hpc_ner.errors import InputError

CLEAN = 'Marie\tB-PER\nCurie\tI-PER\nleft\tO\n\n#\tO\nRome\tB-LOC\n"\tO\n'
EXPECTED = [
    Sentence(("Marie", "Curie", "left"), ("B-PER", "I-PER", "O")),
    Sentence(("#", "Rome", '"'), ("O", "B-LOC", "O")),
]


def read(tmp_path, content, name="corpus.conll", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_corpus(tmp_path / name, Reading(**options)).sentences


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("wikineural/en/test.conllu.gz", (11597, 267155, 19675, 4, 559)),
        ("wikineural/de/val.conllu.gz", (12330, 214562, 17616, 4, 0)),
        ("wikineural/fr/test.conllu.gz", (12678, 305500, 22171, 4, 39)),
        ("multinerd/test/test_it.jsonl.gz", (18217, 485261, 31462, 15, 0)),
        ("multiconer2/DE-German/de_dev.conll", (512, 7502, 841, 33, 0)),
        ("multiconer2/EN-English/en_train.conll.gz", (16778, 253011, 25449, 33, 0)),
        ("multiconer1/EN-English/en_train.conll.gz", (15300, 253539, 23553, 6, 0)),
        ("formats/wnut17_train.conll", (100, 1929, 62, 6, 0)),
        ("formats/uner_de_pud.iob2", (100, 2264, 116, 3, 0)),
        ("formats/germeval2014_dev.tsv", (100, 1797, 115, 8, 0)),
        ("formats/ncbi_disease_bioes.tsv", (100, 2519, 91, 1, 0)),
        ("formats/wikigold_iob1.conll.txt", (100, 2577, 194, 4, 194)),
        ("formats/multinerd_it_spaced_labels.txt", (60, 1688, 98, 12, 0)),
    ],
)
def test_published_files_give_independently_counted_figures(corpora, name, counts):
    column = "3" if "germeval" in name else None
    corpus = read_corpus(corpora / name, Reading(labels=PRESETS["multinerd"].labels, tag_column=column))
    mentions = [mention for sentence in corpus.sentences for mention in sentence.mentions]
    words = sum(len(sentence.words) for sentence in corpus.sentences)
    assert (len(corpus.sentences), words, len(mentions), len(set(mentions)), corpus.repaired) == counts


def test_unlabelled_file_is_refused(corpora):
    with pytest.raises(InputError, match="labelled"):
        read_corpus(corpora / "formats/multiconer2_de_test_unlabelled.conll")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n").rstrip(),
        CLEAN.replace("\n", "\t\n"),
        "\n\n" + CLEAN.replace("\n\n", "\n\n\n\n") + "\n\n",
        CLEAN.replace("\t", "   "),
        "# id 7\tdomain=en\n" + CLEAN.replace("\t", " _ _ "),
        "-DOCSTART- O\n\n" + CLEAN,
        CLEAN.replace("B-PER", "I-PER"),
        CLEAN.replace("I-PER", "E-PER").replace("B-LOC", "S-LOC"),
        CLEAN.replace("B-PER", "b-PER"),
        CLEAN.replace('"', '"' * 4),
        "".join(f"{at}\t{line}\n" if line else "\n" for at, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_column_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_numbered_tags_may_be_floats_or_text(tmp_path):
    line = '{"tokens": ["a", "b"], "ner_tags": [1.0, "0"]}'
    assert read(tmp_path, line, "c.jsonl", labels=["O", "B-X"]) == [Sentence(("a", "b"), ("B-X", "O"))]


def test_gzip_jsonl_and_parquet_agree(tmp_path):
    labels = ["O", "B-PER", "I-PER", "B-LOC"]
    records = [{"tokens": list(words), "ner_tags": list(map(labels.index, tags))} for words, tags in EXPECTED]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "c.parquet")
    assert read_corpus(tmp_path / "c.parquet", Reading(labels=labels)).sentences == EXPECTED
    assert read(tmp_path, "\n".join(map(json.dumps, records)), "c.jsonl", labels=labels) == EXPECTED
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "c.conll.gz") == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("c.conll", CLEAN + "word\n", "line 8"),
        ("c.conll", CLEAN + "New York B-LOC\n", "line 8"),
        ("c.conll", CLEAN + "\n#tag\tPER\n", "line 9"),
        ("c.conll", "EU B-NP B-ORG\nsays B-VP O\n", "tag_column"),
        ("c.conll", "Zürich\tB-LOC\n".encode("latin-1"), "utf-8 text.*encoding"),
        ("c.conll", "\n\n", "no sentences"),
        ("c.conll.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "Cannot read"),
        ("c.parquet", "not parquet", "Cannot read"),
        ("c.jsonl", '{"tokens": ["a"], "ner_tags": [0]}', "labels"),
        ("c.jsonl", '{"tokens": ["a"], "ner_tags": []}', "1 tokens but 0 tags"),
        ("c.jsonl", '{"tokens": ["\\ud800"], "ner_tags": ["O"]}', "valid text"),
        ("c.jsonl", '\n{"tokens": ', "line 2"),
    ],
)
def test_bad_file_names_the_cause(tmp_path, name, content, told):
    with pytest.raises(InputError, match=told):
        read(tmp_path, content, name)


@given(st.lists(st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in "XY")]), min_size=1))
def test_normalising_keeps_the_entities_that_seqeval_finds(tags):
    assert get_entities(list(to_bio(tags)[0])) == get_entities(tags)
