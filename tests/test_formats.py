import gzip
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpc_ner.data.readers import Reading, read_corpus, read_words, split_text
from hpc_ner.data.tags import Sentence, to_bio
from hpc_ner.errors import InputError
from tests.corpus_writers import SPAN_WRITERS, TOKEN_WRITERS, in_scheme
from tests.test_readers import read

WRITERS = TOKEN_WRITERS | SPAN_WRITERS
WHOLE_WORDS = ["Zürich", "the", "O", "1", "3.5", "#", '"', ",", ";", "_", "-", "[", "北", "हिन्दी", "NaN", "word", "tag"]
ODD_WORDS = ["#tag", "a,b", 'x"y', "1-2", "I-95", "n't", "a\xa0b", "##"]
TAGS = ["O", "O", "O", *(f"{prefix}-{name}" for prefix in "BI" for name in ("PER", "creative-work", "a/b"))]
FIRST = Sentence(("Ada", "Byron", "wrote", "some", "notes"), ("B-PER", "I-PER", "O", "O", "O"))


def random_corpus(rng, words):
    lengths = [rng.randint(1, 9) for _ in range(rng.randint(0, 8))]
    return [FIRST, *(Sentence(tuple(rng.choices(words, k=n)), to_bio(rng.choices(TAGS, k=n))[0]) for n in lengths)]


@pytest.mark.parametrize("name", WRITERS)
def test_random_corpora_are_read_back(tmp_path, name):
    for seed in range(40):
        rng = random.Random(seed)
        sentences = random_corpus(rng, WHOLE_WORDS + ODD_WORDS * (name in TOKEN_WRITERS))
        scheme = rng.choice(["BIO", "IOB1", "BIOES", "BILOU"]) if name in TOKEN_WRITERS else "BIO"
        content = WRITERS[name]([(words, in_scheme(tags, scheme)) for words, tags in sentences])
        saved, content = (f"{name}.gz", gzip.compress(content)) if seed % 4 == 0 else (name, content)
        assert read(tmp_path, content, saved) == sentences, seed
        assert list(read_words(tmp_path / saved)) == [words for words, _ in sentences], seed


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_give_only_our_errors(tmp_path, name):
    scraps = [b"", b"\n", b"\t", b" ", b",", b'"', b"#", b"[", b"{}", b"[]", b"null", b"7", b"\xff", b"O", b"\n\n"]
    refused = 0
    for seed in range(100):
        rng = random.Random(seed)
        content = bytearray(WRITERS[name](random_corpus(rng, WHOLE_WORDS)[:3]))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content) + 1)
            content[at : at + rng.choice([0, 1, 1, 5, 40])] = rng.choice(scraps)
        (tmp_path / name).write_bytes(content)
        for reader in (read_corpus, lambda path: list(read_words(path))):
            try:
                reader(tmp_path / name)
            except InputError as error:
                refused += 1
                assert name in str(error)
    assert refused


FIELD_NAMES = "tokens ner_tags text label spans data annotations result value start end support query"
FIELDS = st.sampled_from(FIELD_NAMES.split())
VALUES = st.recursive(
    st.sampled_from([None, 0, 2, 1.5, True, "O", "B-X", "ab cd", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=150)
@given(st.dictionaries(FIELDS, VALUES, max_size=4))
def test_any_record_is_read_or_refused(tmp_path_factory, record):
    try:
        sentences = read(tmp_path_factory.getbasetemp(), json.dumps(record), "any.jsonl")
    except InputError as error:
        assert "any.jsonl" in str(error)
    else:
        assert all(len(words) == len(tags) > 0 for words, tags in sentences)


def conllu(*rows):
    return "".join(f"{index}\t{word}\t_\tX\t_\t_\t0\tdep\t_\t{misc}\n" for index, word, misc in rows)


def test_conllu_ranges_and_empty_nodes_are_no_words(tmp_path):
    rows = [
        ("1-2", "Im", "_"),
        (1, "In", "_"),
        (2, "dem", "SpaceAfter=No"),
        ("2.1", "x", "_"),
        (3, "Harz", "name=B-LOC"),
    ]
    assert read(tmp_path, "A title\n" + conllu(*rows)) == [Sentence(("In", "dem", "Harz"), ("O", "O", "B-LOC"))]


def test_conllu_in_doubt(tmp_path):
    two = conllu((1, "Ada", "A=B-PER|Z=B-NP"), (2, "left", "_"))
    assert read(tmp_path, two, tag_column="A")[0].tags == ("B-PER", "O")
    for content, told in [
        (two, "'A', 'Z' could each"),
        (conllu((1, "Ada", "_")), "no column or MISC key"),
        (conllu((1, "Ada", "NE=B-PER"), ("2-3", "du", "NE=B-LOC"), (2, "de", "_"), (3, "le", "_")), "line 2: a multi"),
    ]:
        with pytest.raises(InputError, match=told):
            read(tmp_path, content, labels=("O", "B-X"))


@pytest.mark.parametrize(
    "content",
    [
        "7,a,B-X\n7,b,O\n8,c,O\n8,d,O\n",
        "word,tag,Sentence #\na,B-X,1\nb,O,\nc,O,2\nd,O,\n",
        "sep=;\nsid;word;tag\n1;a;B-X\n;;\n1;b;O\n2;c;O\n2;d;O\n",
        "doc,sentence,word,tag\nx,1,a,B-X\nx,1,b,O\ny,1,c,O\ny,1,d,O\n",
        "word,tag\na,B-X\nb,O\n,\nc,O\nd,O\n",
        ",sentence_id,words,labels\n0,0,a,X\n1,0,b,O\n2,1,c,O\n3,1,d,O\n",
        'sentence,labels\na b,"B-X,O"\nc d,O O\n',
        '"word"\t"tag"\n"a"\t"B-X"\n"b"\t"O"\n\n"c"\t"O"\n"d"\t"O"\n',
    ],
)
def test_csv_sentences(tmp_path, content):
    assert read(tmp_path, content, "c.csv") == [Sentence(("a", "b"), ("B-X", "O")), Sentence(("c", "d"), ("O", "O"))]


def test_exported_episodes_keep_adjacent_entities_apart(tmp_path):
    part = {"word": [["a", "b"]], "label": [["X", "X"]], "bio": [["B-X", "B-X"]]}
    episode = json.dumps({"support": part, "query": part, "types": ["X"]})
    assert read(tmp_path, episode, "c.jsonl") == [Sentence(("a", "b"), ("B-X", "B-X"))] * 2


def test_labels_may_not_contradict_parquet_metadata(tmp_path):
    with pytest.raises(InputError, match="calls tag 0 'B-PER'"):
        read(tmp_path, WRITERS["classes.parquet"]([FIRST]), "c.parquet", labels=("O", "B-PER", "I-PER"))


def studio(*annotations):
    results = [[{"value": {"start": 0, "end": end, "labels": ["X"]}}] for end in annotations]
    return {"data": {"body": "ab cd"}, "annotations": [{"result": result} for result in results]}


@pytest.mark.parametrize(
    ("record", "told"),
    [
        ({"text": "Bank of Rome", "label": [[0, 12, "ORG"], [8, 12, "LOC"]]}, "'Bank of Rome'.*'Rome'.*overlap"),
        ({"text": "Rome", "label": [[0, 4, "ORG"], [0, 4, "LOC"]]}, "overlap"),
        ({"text": "Rome", "label": [[0, 5, "LOC"]]}, "not within"),
        ({"text": "a  b", "label": [[1, 3, "LOC"]]}, "holds no word"),
        ({"text": "Ada Rome Oslo", "label": [[0, 2, "A"], [4, 7, "B"], [9, 12, "B"]]}, "one letter before"),
        ({"text": "😀 Rome is", "spans": [{"start": 3, "end": 7, "text": "Rome", "label": "X"}]}, "offsets of 'ome '"),
        ({"text": "a b", "tokens": ["a", "b"], "spans": [[0, 1, "X"]]}, "tokens or characters"),
        ({"text": "a b", "label": ["positive"]}, "list of spans"),
        (studio(2, 5), "annotations disagree"),
    ],
)
def test_spans_that_cannot_be_tags(tmp_path, record, told):
    with pytest.raises(InputError, match=f"line 1: .*{told}"):
        read(tmp_path, json.dumps(record) + "\n", "c.jsonl")


def test_rejected_and_unannotated_records_are_counted_not_taken_as_empty(tmp_path):
    records = [studio(2, 2), studio(), {"body": "no", "answer": "reject"}]
    (path := tmp_path / "c.json").write_text(json.dumps(records))
    corpus = read_corpus(path, Reading(word_column="body"))
    assert corpus.sentences == [Sentence(("ab", "cd"), ("B-X", "O"))]
    assert list(corpus.repairs.values()) == [2]


def test_the_edges_of_a_span_become_edges_of_words(tmp_path):
    record = {"text": "Obamas Rede in 北京市", "label": [[0, 5, "PER"], [14, 17, "LOC"]]}
    words, tags = read(tmp_path, json.dumps(record), "c.jsonl")[0]
    assert (" ".join(words), " ".join(tags)) == ("Obama s Rede in 北 京 市", "B-PER O O O B-LOC I-LOC O")


def test_text_is_split_into_words():
    text = "L'Italie (3.5%), cafe\u0301 हिन्दी 北京abc กรุง 👩\u200d🔧"
    expected = "L ' Italie ( 3.5 % ) , cafe\u0301 हिन्दी 北 京 abc ก รุ ง 👩\u200d🔧"
    assert [text[start:end] for start, end in split_text(text)] == expected.split(" ")


@given(st.text(), st.lists(st.integers(0, 20)))
def test_splitting_keeps_every_letter_once_and_crosses_no_edge(text, edges):
    words = split_text(text, [edge for edge in edges if edge <= len(text)])
    covered = [at for start, end in words for at in range(start, end)]
    assert covered == sorted(set(covered))
    assert {at for at, letter in enumerate(text) if letter.isalnum()} <= set(covered)
    assert not any(start < edge < end for start, end in words for edge in edges)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.txt", "Ada\n,\n\n#\n7\n"),
        ("c.conll", "# id 1\nAda _ _\n, _ _\n\n# id 2\n# _ _\n7 _ _\n"),
        ("c.tsv", "1\tAda\n2\t,\n\n1\t#\n2\t7\n"),
        ("c.csv", 'sentence,word\n1,Ada\n1,","\n2,#\n2,7\n'),
        ("c.jsonl", '{"tokens": ["Ada", ","]}\n{"tokens": ["#", "7"]}\n'),
        ("c.json", '{"data": [{"text": "Ada,"}, {"text": "#7"}]}'),
        ("c.conllu", conllu((1, "Ada", "_"), (2, ",", "_")) + "\n" + conllu((1, "#", "_"), (2, "7", "_"))),
        ("c.csv", """,tokens\n0,"['Ada', ',']"\n1,"['#', '7']"\n"""),
    ],
    ids=range(8),
)
def test_unlabelled_words(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert list(read_words(tmp_path / name)) == [("Ada", ","), ("#", "7")]


def test_a_type_with_a_space_needs_tabs(tmp_path):
    text = "Il\tO\nSole\tB-corpo celeste\nsplende\tO\n"
    assert read(tmp_path, text, "c.txt")[0].mentions == ["corpo celeste"]
    with pytest.raises(InputError, match=r"line 2: .*Put tabs"):
        read(tmp_path, text.replace("\t", " "), "c.txt")


@pytest.mark.parametrize("separator", ",;\t")
def test_a_sentence_a_row_with_spaces_between_its_tags(tmp_path, separator):
    text = "tokens,ner tags\nHe met Ada,O O B-PER\nIt rained,O O\n".replace(",", separator)
    assert read(tmp_path, text, "c.csv") == [
        (("He", "met", "Ada"), ("O", "O", "B-PER")),
        (("It", "rained"), ("O", "O")),
    ]


@pytest.mark.parametrize(
    "content",
    [
        'id,text\n1,"Ada left, for the U.S. today"\n2,It rained all day\n',
        "author\tbody\nAda\tWe went to Rome\nBob\tIt rained all day\n",
        "text\nAda went to Rome\n",
        "id,text\n1,我们昨天去了北京看朋友\n2,今天上海下了一整天的雨\n",
    ],
    ids=range(4),
)
def test_a_table_of_texts_is_not_taken_for_words(tmp_path, content):
    (path := tmp_path / "c.csv").write_text(content)
    with pytest.raises(InputError, match="whole texts"):
        list(read_words(path))


@pytest.mark.parametrize(
    "mark", [{"annotation_id": 1}, {"answer": "accept", "tokens": [{"start": 0, "end": 3}]}], ids=str
)
def test_spans_under_a_projects_own_name(tmp_path, mark):
    records = [{"text": "Now"} | mark, {"text": "Ada", "people": [{"start": 0, "end": 3, "labels": ["PER"]}]} | mark]
    for choice in (None, "people"):
        sentences = read(tmp_path, json.dumps(records), "c.json", tag_column=choice)
        assert [own.tags for own in sentences] == [("O",), ("B-PER",)]
    with pytest.raises(InputError, match="no record has the field 'peple'"):
        read(tmp_path, json.dumps(records), "c.json", tag_column="peple")


def test_records_with_an_empty_list_of_spans_are_kept_and_counted(tmp_path):
    (path := tmp_path / "c.json").write_text(json.dumps([{"text": "Ada", "label": own} for own in ([], [[0, 3, "X"]])]))
    corpus = read_corpus(path)
    assert (len(corpus.sentences), corpus.repairs) == (2, {"records with no span kept as having no entity": 1})


SPANS = "[[0,4,'PER'],[14,18,'LOC']]"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"text": "Anna lives in Rome", "label": [[0,4,"PER"],[14,18,"LOC"]], "annotation_id": null}'),
        ("b.jsonl", '{"text": "Anna lives in Rome", "entities": [[0,4,"PER"],[14,18,"LOC"]], "annotation_agent": "x"}'),
        ("c.csv", f'text,label\n"Anna lives in Rome", "{SPANS}"\n'),
        ("d.csv", f'id,text,label\n0, Anna lives in Rome,"{SPANS}"\n'),
        ("quoted.csv", "id,text,label\n0,\" Anna lives in Rome\",\"[[1,5,'PER'],[15,19,'LOC']]\"\n"),
        ("e.conll", "words,tags\n\nAnna B-PER\nlives O\nin O\nRome B-LOC\n"),
    ],
)
def test_a_stray_mark_space_or_title_changes_nothing(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_corpus(tmp_path / name).sentences == [(("Anna", "lives", "in", "Rome"), ("B-PER", "O", "O", "B-LOC"))]


def test_a_word_is_not_taken_for_a_header(tmp_path):
    (tmp_path / "a.tsv").write_text("Paris\tB-LOC\nlabel\tO\n[\tO\n")
    assert read_corpus(tmp_path / "a.tsv").sentences[0].words == ("Paris", "label", "[")
