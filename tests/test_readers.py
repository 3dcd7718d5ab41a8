import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from hpc_ner.data.presets import PRESETS
from hpc_ner.data.readers import Reading, read_corpus, read_words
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
        ("wikineural/de/test.conllu.gz", (12372, 214648, 17444, 4, 0, 0)),
        ("wikineural/de/val.conllu.gz", (12330, 214562, 17616, 4, 0, 0)),
        ("wikineural/en/test.conllu.gz", (11597, 267155, 19675, 4, 559, 0)),
        ("wikineural/en/val.conllu.gz", (11590, 267839, 19621, 4, 439, 0)),
        ("wikineural/es/test.conllu.gz", (9618, 228367, 15400, 4, 0, 0)),
        ("wikineural/es/val.conllu.gz", (9540, 222988, 15367, 4, 0, 0)),
        ("wikineural/fr/test.conllu.gz", (12678, 305500, 22171, 4, 39, 0)),
        ("wikineural/fr/val.conllu.gz", (12600, 317324, 22638, 4, 61, 0)),
        ("wikineural/it/test.conllu.gz", (11069, 313066, 22798, 4, 62, 0)),
        ("wikineural/it/val.conllu.gz", (11050, 305094, 21016, 4, 63, 0)),
        ("multinerd/test/test_it.jsonl.gz", (18217, 485261, 31462, 15, 0, 41)),
        ("multiconer2/DE-German/de_dev.conll", (512, 7502, 841, 33, 0, 0)),
        ("multiconer2/DE-German/de_train.conll.gz", (9785, 148310, 15951, 33, 0, 559)),
        ("multiconer2/EN-English/en_dev.conll.gz", (871, 13323, 1296, 33, 0, 0)),
        ("multiconer2/EN-English/en_train.conll.gz", (16778, 253011, 25449, 33, 0, 103)),
        ("multiconer2/ES-Spanish/es_dev.conll.gz", (854, 13462, 1231, 33, 0, 6)),
        ("multiconer2/FR-French/fr_dev.conll.gz", (857, 13062, 1352, 33, 0, 2)),
        ("multiconer2/IT-Italian/it_dev.conll.gz", (858, 12336, 1398, 33, 0, 0)),
        ("multiconer1/EN-English/en_dev.conll.gz", (800, 13454, 1230, 6, 0, 2)),
        ("multiconer1/EN-English/en_train.conll.gz", (15300, 253539, 23553, 6, 0, 82)),
        ("formats/fewnerd_inter_dev.txt", (100, 2186, 193, 11, 0, 0)),
        ("formats/fewnerd_inter_dev_5_1.jsonl", (80, 1814, 108, 13, 0, 1)),
        ("formats/germeval2014_dev.tsv", (100, 1797, 115, 8, 0, 0)),
        ("formats/multinerd_it_spaced_labels.txt", (60, 1688, 98, 12, 0, 0)),
        ("formats/ncbi_disease_bioes.tsv", (100, 2519, 91, 1, 0, 0)),
        ("formats/uner_de_pud.iob2", (100, 2264, 116, 3, 0, 0)),
        ("formats/wikigold_iob1.conll.txt", (100, 2577, 194, 4, 194, 0)),
        ("formats/wnut17_train.conll", (100, 1929, 62, 6, 0, 0)),
    ],
)
def test_published_files_give_independently_counted_figures(corpora, name, counts):
    reading = Reading(labels=PRESETS["multinerd"].labels, tag_column="3" if "germeval" in name else None)
    corpus = read_corpus(corpora / name, reading)
    mentions = [mention for sentence in corpus.sentences for mention in sentence.mentions]
    words = [sentence.words for sentence in corpus.sentences]
    repeats = len(words) - len(set(words))
    repaired = corpus.repairs.get("entities opened by I-", 0)
    assert (len(words), sum(map(len, words)), len(mentions), len(set(mentions)), repaired, repeats) == counts
    if name.startswith("formats/") or "de_dev" in name:
        assert list(read_words(corpora / name)) == words


def test_two_tag_columns_name_the_key(corpora):
    with pytest.raises(InputError, match=r"line 2: column 3 and column 4 .* tag_column \(or --tag-column\)"):
        read_corpus(corpora / "formats/germeval2014_dev.tsv")


def test_unlabelled_file_gives_its_words(corpora):
    sentences = list(read_words(corpora / "formats/multiconer2_de_test_unlabelled.conll"))
    assert (len(sentences), sum(map(len, sentences)), sentences[0][:3]) == (50, 763, ("1928", ":", "magnetband"))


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
        CLEAN.replace("B-PER", "b-per"),
        CLEAN.replace("I-PER", "i-Per."),
        CLEAN.replace("-", "_"),
        CLEAN.replace("B-PER", "PER-B").replace("I-PER", "PER-I").replace("B-LOC", "LOC-B"),
        CLEAN.replace("I-PER", "L-PER").replace("B-LOC", "U-LOC"),
        CLEAN.replace("B-", "").replace("I-", ""),
        CLEAN.replace("\tO", "\t0"),
        CLEAN.replace("\n", "\r"),
        "My corpus\n" + CLEAN,
        "Corpus\n\n" + CLEAN,
        "Tokens and tags\n" + CLEAN,
        "My corpus\n" + CLEAN.replace("\t", " "),
        "NER data, version 2\n\n" + CLEAN.replace("\t", " "),
        "Token\tTag\n" + CLEAN,
        "#Token\tTag\n" + CLEAN,
        "Wortform\tKlasse\n" + CLEAN,
        "My corpus\nword label\n" + CLEAN.replace("\t", " ").replace("B-", "").replace("I-", ""),
        "word\ttag\n" + CLEAN.replace("\n\n", "\n\nword\ttag\n"),
        "word\tchunk\tner\n" + CLEAN.replace("\t", "\tB-NP\t"),
        CLEAN.replace("B-LOC", "B-LOC\tQ220\tcity"),
        CLEAN.replace("Rome\t", "Rome "),
        "".join("\t".join(line.split("\t")[::-1]) + "\n" for line in CLEAN.splitlines()),
        "".join(f"doc\t{line}\n" if line else "\n" for line in CLEAN.splitlines()),
        "".join(f"{at}\t{line}\n" for part in CLEAN.split("\n\n") for at, line in enumerate(part.splitlines(), 1)),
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
        ("c.conll", CLEAN.replace("B-PER", "PER"), "line 1: 'PER' is not a tag"),
        ("c.conll", CLEAN.replace("\tB-PER", ""), "line 1"),
        ("c.conll", CLEAN.replace("B-LOC", "B-LOC|B-ORG"), "line 6.*one tag"),
        ("c.conll", CLEAN.replace("left\tO", "left\t3"), "line 3"),
        ("c.conll", CLEAN.replace("left", "# a note\nleft"), "line 3: a comment"),
        ("c.conll", "a O\nb O\nNew York LOC\n", "line 3.*tabs"),
        ("c.conll", "a\tO\nb\tO\nNew\tYork\tLOC\n", "line 3"),
        ("c.conll", "Training data\n\nAda PER\nleft O\nus O\n", "line 1.*title"),
        ("c.conll", "Ada NNP\nleft VBD\n", "labelled"),
        ("c.conll", "Ada 1\nleft 0\nus 0\n", "line 1.*labels"),
        ("c.conll", CLEAN.encode() + b"Z\xfcrich\tO\n", "line 8.*encoding"),
        ("c.conll", CLEAN.encode("utf-16"), "encoding"),
        ("c.conll", CLEAN.encode("utf-16-le"), "encoding"),
        ("c.csv", 'id,word,tag\n1,",O\n1,a,O\n1,",O\n', "line 2: a quote"),
        ("c.csv", "id,word,tag\n1,a,O\n1,b,O\n1,,,O\n", "line 4"),
        ("c.csv", "id,word,tag\n1,a,O\n1,b,O\n1,,O\n", "line 4: the word is empty"),
        ("c.csv", "tokens,tags\n['a' ... 'b'],['O' ... 'B-X']\n", "line 2.*whole list"),
        ("c.jsonl", '{"tokens": ["a"], "ner_tags": ["PER"]}', "none is O"),
        ("c.jsonl", '{"tokens": ["a"], "ner_tags": [null]}', "not one tag"),
        ("c.jsonl", '{"tokens": ["a"], "tags": ["O"], "labels": ["O"]}', "tag_column"),
        ("c.jsonl", '{"tokens": ["a"]}', "labelled"),
        ("c.conll", "New York LOC\nis O\nin O\nAmerica LOC\n", "line 1"),
        ("c.conll", "1990\nis O\nin O\nRome B-LOC\n", "line 1"),
        ("c.xlsx", "PK", "export"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_file_names_the_cause(tmp_path, name, content, told):
    with pytest.raises(InputError, match=told):
        read(tmp_path, content, name)


@given(st.lists(st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in "XY")]), min_size=1))
def test_normalising_keeps_the_entities_that_seqeval_finds(tags):
    assert get_entities(list(to_bio(tags)[0])) == get_entities(tags)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("\t", "\tB-NP\t"), {"tag_column": "3"}),
        ("a\tb\tc\n" + CLEAN.replace("\t", "\tB-NP\t"), {"word_column": "a", "tag_column": "C"}),
        (
            "".join(f"x{line}\t{line}\n" if line else "\n" for line in CLEAN.splitlines()),
            {"word_column": "3", "tag_column": "4"},
        ),
        ('Marie 1\nCurie 2\nleft 0\n\n# 0\nRome 3\n" 0\n', {"labels": ("O", "B-PER", "I-PER", "B-LOC")}),
        (CLEAN.lower(), {"labels": ("PER", "LOC")}),
    ],
    ids=["encoding", "number", "names", "words", "labels", "spelling"],
)
def test_options_settle_what_is_in_doubt(tmp_path, content, options):
    found = read(tmp_path, content, **options)
    assert [(" ".join(words).lower(), tags) for words, tags in found] == [
        (" ".join(words).lower(), tags) for words, tags in EXPECTED
    ]


@pytest.mark.parametrize("options", [{"tag_column": "9"}, {"word_column": "nope"}, {"encoding": "nope"}], ids=str)
def test_a_wrong_option_is_named(tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        read(tmp_path, CLEAN, **options)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("art-film art-film O e-mail", "B-art-film I-art-film O B-e-mail"),
        ("E-MAIL E-MAIL O O", "B-E-MAIL I-E-MAIL O O"),
        ("B I O B", "B-ENTITY I-ENTITY O B-ENTITY"),
        ("B-X M-X E-X O", "B-X I-X I-X O"),
        ("B-C B-C++ B-A- B-A+", "B-C B-C++ B-A- B-A+"),
    ],
)
def test_unusual_tags(tmp_path, tags, expected):
    content = "".join(f"{word} {tag}\n" for word, tag in zip("wxyz", tags.split(), strict=True))
    assert read(tmp_path, content)[0].tags == tuple(expected.split())


@pytest.mark.parametrize("word", ["#", "#tag", "word", "1"])
def test_the_first_word_is_never_taken_for_a_title(tmp_path, word):
    assert read(tmp_path, f"{word} O\nin O\nRome B-LOC\n")[0].words == (word, "in", "Rome")


def test_decomposed_accents_are_the_same_words(tmp_path):
    assert read(tmp_path, "Zu\u0308rich B-LOC\n")[0].words == ("Z\xfcrich",)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (lambda: "a O\n" + "b" * 10_000_001, "line 2: a line may hold"),
        (lambda: "a O\n" * 100_001, "over 100,000 words"),
        (lambda: "".join(f"a B-T{at}\nb O\n\n" for at in range(1001)), "over 1,000 entity types"),
        (lambda: "a B-X\nb O\n" * 600, "nothing parts"),
        (lambda: "a B-X\r\r\nb O\r\r\n" * 20, "a sentence of its own"),
        (lambda: "sid,word,tag\n" + "1,a,O\n2,b,B-X\n" * 200, "Sort the rows"),
    ],
    ids=["line", "sentence", "types", "unparted", "double-spaced", "unsorted"],
)
def test_limits_and_lost_boundaries(tmp_path, content, told):
    with pytest.raises(InputError, match=told):
        read(tmp_path, content())


def test_decompressed_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("hpc_ner.data.readers.files.MAX_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="once decompressed"):
        read(tmp_path, gzip.compress(CLEAN.encode() * 1000), "c.conll.gz")
