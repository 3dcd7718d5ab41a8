"""Sentences of our own, in the layouts of real exports and corpora."""

import json

import pytest

from hpc_ner.data.readers import read_corpus, read_words
from hpc_ner.errors import InputError
from tests.test_readers import read

EXPECTED = [(("Ada", "King", "left"), ("B-PER", "I-PER", "O")), (("It", "rained"), ("O", "O"))]
SPAN = {"start": 0, "end": 8, "label": "PER"}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def argilla1(text, annotation, status="Validated"):
    own = {"annotation": annotation, "annotation_agent": "x", "status": status}
    return {"text": text, "tokens": text.split(), "prediction": [SPAN | {"end": 2}]} | own


def argilla2(text, *answers, status="completed"):
    responses = {"names": [{"value": own} for own in answers], "topic": [{"value": "news"}]}
    return {"fields": {"text": text}, "suggestions": {}, "responses": responses, "status": status}


def studio_table(separator):
    spans = json.dumps([{"start": 1, "end": 11, "text": "Ada \\n King", "labels": ["PER"]}]).replace('"', '""')
    rows = [
        ('"annotation_id"', '"label"', '"text"', '"updated_at"'),
        ("1", f'"{spans}"', '" Ada \n King left"', '"x"'),
        ('""', '""', '"Bob waits"', '""'),
        ("2", '""', '"It\n\n\n\n\nrained"', '"x"'),
    ]
    return "".join(separator.join(row) + "\n" for row in rows)


SPACY = [{"tokens": [{"orth": w, "tag": "X", "ner": t} for w, t in zip(*own, strict=True)]} for own in EXPECTED]
ROWS = "sentence;tags\nAda King left;B-PER I-PER O\nIt rained;O O\n"
EXPORTS = {
    "argilla1.jsonl": lines(
        argilla1("Ada King left", [SPAN]),
        argilla1("Bob waits", None, "Default"),
        argilla1("Bob left", [], "Discarded"),
        argilla1("It rained", []),
    ),
    "argilla2.json": lines(
        argilla2("Ada King left", [SPAN], [SPAN]),
        argilla2("Bob waits", [], status="pending"),
        argilla2("Bob left"),
        argilla2("It rained", []),
    ),
    "studio-min.json": lines(
        {"text": "Ada King left", "label": [SPAN], "annotation_id": 1},
        {"text": "Bob waits", "annotation_id": None},
        {"text": "It rained", "annotation_id": 2},
    ),
    "studio.csv": studio_table(","),
    "studio.tsv": studio_table("\t"),
    "prefixed.jsonl": lines(
        {"text": "Ada King left", "label": [[0, 3, "B-PER"], [4, 8, "I-PER"]]},
        {"text": "It rained", "label": [[0, 9, "O"]]},
    ),
    "spacy2.json": json.dumps([{"id": 0, "paragraphs": [{"raw": None, "sentences": SPACY}]}]),
    "pandas.json": json.dumps(
        {"tokens": {"0": EXPECTED[0][0], "1": EXPECTED[1][0]}, "tags": {"0": [1, 2, 0], "1": [0, 0]}}
    ),
    "datasets.csv": """id,tokens,ner_tags\n0,"['Ada' 'King'\n 'left']",[ 1  2  0]\n1,['It' 'rained'],[0 0]\n""",
    "wikiann": "en:Ada\tB-PER\nen:King\tI-PER\nen:left\tO\n\nzh-yue:It\tO\nzh-yue:rained\tO\n",
    "sep.csv": "sep=;\n" + ROWS,
    "title.csv": "My corpus, version 2\n\n" + ROWS.replace(";", ","),
    "padded-title.csv": "My corpus;\n" + ROWS,
    "unnamed.csv": "kalimat,label\nAda King left , B-PER I-PER 0 \nIt rained , 0 0\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_give_the_annotated_sentences(tmp_path, name):
    assert read(tmp_path, EXPORTS[name], name, labels=("O", "B-PER", "I-PER")) == EXPECTED
    assert list(read_words(tmp_path / name))[-1] == EXPECTED[-1][0]


def test_titles_and_unannotated_rows_are_counted(tmp_path):
    (path := tmp_path / "c.csv").write_text("sep=,\n" + studio_table(","))
    repairs = {"title lines passed over": 1, "records passed over as rejected or not annotated": 1}
    assert read_corpus(path).repairs == repairs


@pytest.mark.parametrize(
    "content",
    [
        "-DOCSTART- -X- O\nIl -X- _ O\nSole -X- _ B-corpo celeste\nLuna -X- _ B-corpo celeste\n",
        "Il\tO\nSole\tB-corpo  celeste\nLuna\tB-corpo celeste\nMarte\tI-corpo celeste\n",
        'tokens,tags\nIl Sole Luna,"O, B-corpo celeste, B-corpo celeste"\n',
    ],
    ids=range(3),
)
def test_a_type_keeps_its_space(tmp_path, content):
    assert read(tmp_path, content)[0].mentions == ["corpo celeste"] * 2


def test_a_word_with_its_comma_is_no_header(tmp_path):
    (path := tmp_path / "c.txt").write_text("Some\nwords,\nhere\n")
    assert list(read_words(path)) == [("Some", "words,", "here")]


def test_a_type_may_look_like_a_tag(tmp_path):
    assert read(tmp_path, lines({"text": "B cells", "label": [[0, 7, "B-cell"]]}))[0].mentions == ["B-cell"]


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("Sole B-corpo celeste\nLuna B-corpo celeste\ne O\n", "line 1.*Put tabs"),
        ("Sole B-corpo celeste NN\nLuna B-corpo celeste NN\ne O CC\n", "line 1.*Put tabs"),
        ("O Il\nB-corpo celeste Sole\nO splende\n", "line 2.*Put tabs"),
        ("O In\nO New York\nO too\n", "line 2.*tabs"),
        ("Il\tO\nSole B-corpo celeste\nsplende\tO\n", "line 2"),
        ("Sole B-corpo celeste\nsplende\tO\noggi\tO\n", "line 1"),
        (lines({"text": "Ada, Rome, Oslo, ...", "label": [[1, 4, "A"], [6, 10, "B"], [12, 16, "B"]]}), "inside a word"),
        (lines({"text": "Ada", "annotations": [{"label": 12, "start_offset": 0, "end_offset": 3}]}), "Text label"),
        (lines(argilla2("Ada King", [SPAN], [])), "disagree"),
        (lines({"id": 0, "paragraphs": [{"sentences": [7]}]}), "'orth'"),
        ("Ada\tx\tB-PER\nleft\ty\nus\tz\n", "line 2.*has 2 columns"),
        ("id,kalimat,label\n1,Ada left,B-PER O\n", "word_column"),
        ("#FORMAT=WebAnno TSV 3.3\n\n#Text=Ada\n1-1\t0-3\tAda\tPER\n", "CoNLL 2002"),
        ("version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"),
    ],
    ids=range(14),
)
def test_what_would_be_misread_is_refused(tmp_path, content, told):
    with pytest.raises(InputError, match=told):
        read(tmp_path, content)
