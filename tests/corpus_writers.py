"""Sentences in each format that is read. A writer takes sentences and gives a file's bytes."""

import csv
import io
import json

import pyarrow
import pyarrow.parquet


def spans_of(sentence):
    text, spans = "", []
    for word, tag in zip(*sentence, strict=True):
        if tag[0] == "B":
            spans.append([len(text), 0, tag[2:]])
        text += word + " "
        if tag != "O":
            spans[-1][1] = len(text) - 1
    return text[:-1], spans


def in_scheme(tags, scheme):
    last, single = {"BIOES": "ES", "BILOU": "LU"}.get(scheme, "IB")
    written = []
    for before, tag, after in zip(("O", *tags), tags, (*tags[1:], "O"), strict=False):
        prefix = tag[0] if tag == "O" or after[0] == "I" else single if tag[0] == "B" else last
        written.append(("I" if scheme == "IOB1" and tag != "O" and before[2:] != tag[2:] else prefix) + tag[1:])
    return written


def _columns(line, opening="", header=""):
    def write(sentences):
        blocks = (
            opening + "".join(line.format(at=at, word=word, tag=tag) + "\n" for at, (word, tag) in numbered(sentence))
            for sentence in sentences
        )
        return (header + "\n".join(blocks)).encode()

    return write


def numbered(sentence):
    return enumerate(zip(*sentence, strict=True), 1)


def _csv(header, rows_of, **dialect):
    def write(sentences):
        text = io.StringIO()
        rows = [row for number, sentence in enumerate(sentences, 1) for row in rows_of(number, sentence)]
        csv.writer(text, **dialect).writerows([header, *rows])
        return text.getvalue().encode()

    return write


def _lines(record):
    return lambda sentences: "".join(
        json.dumps(record(*each), ensure_ascii=False) + "\n" for each in sentences
    ).encode()


def _parquet(sentences):
    names = sorted({"O", *(tag for _, tags in sentences for tag in tags)})
    records = [{"tokens": list(words), "ner_tags": list(map(names.index, tags))} for words, tags in sentences]
    features = {"ner_tags": {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "Sequence"}}
    table = pyarrow.Table.from_pylist(records, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    pyarrow.parquet.write_table(table, content := io.BytesIO())
    return content.getvalue()


def _label_studio(sentences):
    def task(text, spans):
        values = [{"start": start, "end": end, "text": text[start:end], "labels": [kind]} for start, end, kind in spans]
        results = [{"type": "labels", "value": value} for value in values]
        return {"id": 1, "data": {"text": text}, "annotations": [{"result": [*results, {"type": "relation"}]}]}

    return json.dumps([task(*spans_of(sentence)) for sentence in sentences], indent=1).encode()


def _spans(record):
    return _lines(lambda *sentence: record(*spans_of(sentence)))


def _named(spans, start, end):
    return [dict(zip((start, end, "label"), span, strict=True)) for span in spans]


TOKEN_WRITERS = {
    "tabs.conll": _columns("{word}\t{tag}"),
    "spaces.conll": _columns("{word} _ _ {tag}", opening="# id 7\tdomain=en\n"),
    "indexed.iob2": _columns("{at}\t{word}\t{tag}\t-\tx", opening="# text = O a\n"),
    "header.tsv": _columns("NN\t{word}\t{tag}", header="POS\tToken\tNER\n"),
    "misc.conllu": _columns("{at}\t{word}\t_\tX\t_\t_\t0\tdep\t_\tSpaceAfter=No|NE={tag}", opening="# sent_id = 1\n"),
    "plus.conllup": _columns("{at}\t{word}\t{tag}\tX", header="# global.columns = ID FORM OWN:NE UPOS\n"),
    "kaggle.csv": _csv(
        ["Sentence #", "Word", "POS", "Tag"],
        lambda n, each: [[f"Sentence: {n}" * (at == 1), word, "NN", tag] for at, (word, tag) in numbered(each)],
    ),
    "semicolons.csv": _csv(
        ["labels", "words", "sentence_id"],
        lambda n, each: [[tag, word, n] for word, tag in zip(*each, strict=True)],
        delimiter=";",
        quoting=csv.QUOTE_ALL,
    ),
    "pandas.csv": _csv(["", "tokens", "ner_tags"], lambda n, each: [[n, list(each[0]), list(each[1])]]),
    "lists.jsonl": _lines(lambda words, tags: {"tokens": words, "pos_tags": [1] * len(words), "ner_tags": tags}),
    "array.json": lambda sentences: json.dumps(
        [{"words": words, "labels": tags} for words, tags in sentences]
    ).encode(),
    "classes.parquet": _parquet,
}
SPAN_WRITERS = {
    "doccano.jsonl": _spans(lambda text, spans: {"id": 1, "text": text, "label": spans, "Comments": []}),
    "relations.jsonl": _spans(
        lambda text, spans: {"text": text, "entities": _named(spans, "start_offset", "end_offset")}
    ),
    "prodigy.jsonl": _spans(
        lambda text, spans: (
            {"text": text, "tokens": [{"text": text}], "answer": "accept"}
            | ({"spans": _named(spans, "start", "end")} if spans else {})
        )
    ),
    "spacy.jsonl": _spans(lambda text, spans: [text, {"entities": spans}]),
    "studio.json": _label_studio,
}
