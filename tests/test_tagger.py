import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpc_ner import Tagger
from hpc_ner.config import Custom, Methods
from hpc_ner.data.readers import Reading, read_corpus
from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError
from hpc_ner.report.results import read_results
from hpc_ner.tagger import api, inputs
from hpc_ner.tagger.inputs import find_kind, read_passages
from hpc_ner.tagger.streaming import tag_input
from hpc_ner.tagger.support import read_support
from hpc_ner.tagger.texts import split_sentences
from tests.builders import AWKWARD, command, make_sentences, write_conll

SUPPORT = make_sentences(30, 0)
QUERY = make_sentences(12, 1)


@pytest.fixture(scope="module")
def tagger(tiny_models):
    return Tagger(SUPPORT, tiny_models("bert"), device="cpu")


def test_importing_the_package_loads_neither_torch_nor_numpy():
    check = "import sys, hpc_ner; assert not {'torch', 'numpy'} & set(sys.modules)"
    check += "; hpc_ner.Tagger; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_it_predicts_what_the_benchmark_recorded_with_and_without_training(study):
    run, plan = study.complete(
        "grid.protocols=[none,seen]",
        "grid.shots=[3]",
        "episodes.test=1",
        "methods.paper.dropout=0",
        "train.max_episodes=4",
    )
    compared = 0
    for result in read_results(run):
        if (result.cell.method, result.cell.protocol) == ("paper", "none"):
            continue  # its head is drawn from the episode's seed
        (episode,), (record,) = result.episodes, result.records
        support, query = (
            [result.file.sentence(at) for at in part.tolist()] for part in (episode.support, episode.query)
        )
        weights = {"run": run.root} if result.task.training else {"model": plan.config.models["tiny"]}
        tagger = Tagger(support, method=result.cell.method, device="cpu", **weights)
        tags = [tag for own in tagger.tag_words(sentence.words for sentence in query) for tag in own]
        recorded = [result.file.tag_names[tag] for tag in record.predicted]
        assert tags == recorded
        compared += 1
    assert compared == 3


def test_a_run_with_several_trainings_or_no_weights_says_what_to_do(study):
    run, _ = study.prepare("grid.protocols=[seen]", "grid.seeds=[0,1]")
    with pytest.raises(InputError, match=r"--task:\n  0: tiny seen toy en seed 0\n  1:"):
        Tagger(SUPPORT, run=run.root)
    with pytest.raises(InputError, match="no trained weights"):
        Tagger(SUPPORT, run=run.root, task=1)


@pytest.mark.parametrize(
    ("kind", "method"), [("canine", "paper"), ("mt5", "ridge"), ("t5", "paper"), ("xlm-roberta", "structshot")]
)
def test_every_family_tags_every_word(tiny_models, kind, method):
    sentences = [AWKWARD[:8], [], ["."], QUERY[0].words]
    tags = list(Tagger(SUPPORT[:3], tiny_models(kind), method=method, device="cpu").tag_words(sentences))
    assert list(map(len, tags)) == list(map(len, sentences))


def test_batches_change_nothing_and_input_is_taken_only_as_needed(tagger, monkeypatch):
    whole = list(tagger.tag_words(sentence.words for sentence in QUERY))
    monkeypatch.setattr(api, "BATCH_CHARACTERS", 1)
    source = iter(sentence.words for sentence in QUERY)
    stream = tagger.tag_words(source)
    assert [next(stream), next(stream)] == whole[:2] and next(source) == QUERY[2].words
    assert list(stream) == whole[3:]


def test_offsets_lead_to_the_entities_that_were_taught(tagger):
    words, tags = next(own for own in SUPPORT if "I-PER" in own.tags and "." not in own.words)
    at = tags.index("I-PER")
    text = "\U0001f600\n\n" + " \xa0".join(words)
    entities = tagger(text)
    assert all(text[entity.start : entity.end] == entity.text for entity in entities)
    assert (" \xa0".join(words[at - 1 : at + 1]), "PER") in [entity[:2] for entity in entities]
    assert tagger("") == []


def test_it_learns_from_sentences_with_no_entity(tagger, tiny_models):
    plain = ["Bao", "Bei", "Bun"]
    wiser = Tagger([*SUPPORT, *[(plain, ["O"] * 3)] * 8], tiny_models("bert"), device="cpu")
    assert next(wiser.tag_words([plain])).count("O") > next(tagger.tag_words([plain])).count("O")


def test_support_in_memory_is_tags_or_spans():
    expected = [Sentence(("Ada", "King", "'", "s", "Rome"), ("B-PER", "I-PER", "O", "O", "B-LOC"))]
    assert read_support([("Ada King's Rome", [(11, 15, "LOC"), (0, 8, "PER")])], Reading()) == expected
    assert read_support([(expected[0].words, ["I-PER", "E-PER", "O", "O", "S-LOC"])], Reading()) == expected
    for bad in ((["a"], ["PER"]), (["a"], []), ("ab", [(0, 3, "X")]), ("a b", [(0, 3, "X"), (2, 3, "Y")]), "abc"):
        with pytest.raises(InputError, match="support, example 2"):
            read_support([expected[0], bad], Reading())
    assert read_support([expected[0], (["Bob"], ["b-per"])], Reading())[1].tags == ("B-PER",)
    with pytest.raises(InputError, match="no entity"):
        read_support([(["a"], ["O"])], Reading())


def test_sentences_end_only_where_that_is_sure():
    sentences = [
        'Dr. J. Ames left St. Louis on 3. Mai, "for good."',
        "Was it wise?!",
        "東京だ。",
        "Yahoo! is at a.example.Org",
    ]
    text = " ".join(sentences)
    assert [text[own[0][0] : own[-1][1]] for own in split_sentences(text)] == sentences


@given(st.text("ab .\r\né", max_size=80), st.integers(1, 9), st.sampled_from(["lines", "paragraphs"]))
def test_passages_lose_nothing_and_know_their_place_however_the_bytes_arrive(text, size, kind):
    data = text.encode("utf-8-sig")
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inputs, "MAX_PASSAGE_CHARACTERS", 12)
        passages = [own for batch in read_passages(chunks, "in", kind, "utf-8") for own in batch]
    assert "".join("".join(own.text for own in passages).split()) == "".join(text.split())
    for own in passages:
        assert text.startswith(own.text, own.fields["offset"]) and len(own.text) <= 2 * (12 + size)


def test_the_kind_of_each_real_token_file_is_found_without_its_name(corpora):
    for path in (corpora / "formats").iterdir():
        assert find_kind(Path("-"), path.read_bytes()[:48_000], "utf-8") == "tokens", path
    sentences = read_corpus(corpora / "formats/wikigold_iob1.conll.txt").sentences
    assert find_kind(Path("-"), "\n".join(" ".join(own.words) for own in sentences).encode(), "utf-8") == "lines"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Paris", "lines"),
        ("我住在东京\n" * 5, "lines"),
        ("He\nleft\n.\n", "tokens"),
        ('{"id": 1, "text": "a"}', "documents"),
    ],
    ids=["one word", "Chinese", "a word a line", "documents"],
)
def test_the_kind_of_input(text, kind):
    assert find_kind(Path("in.txt"), text.encode(), "utf-8") == kind


def test_all_kinds_of_input_and_output_agree(tagger, tmp_path, capsys):
    query = [own for own in QUERY if "." not in own.words]
    texts = [" ".join(own.words) for own in query]
    expected = [
        Sentence(own.words, tuple(tags))
        for own, tags in zip(query, tagger.tag_words(own.words for own in query), strict=True)
    ]
    (tmp_path / "in.txt").write_bytes("\r\n".join(texts).encode("utf-8-sig"))
    (tmp_path / "wrapped.txt").write_text("\n\n".join(text.replace(" ", "\n", 1) for text in texts))
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"id": at, "text": text}) for at, text in enumerate(texts)))
    write_conll(tmp_path / "in.conll", query)
    for name, kind in (("in.txt", None), ("wrapped.txt", "paragraphs"), ("in.jsonl", None), ("in.conll", None)):
        tag_input(lambda: tagger, tmp_path / name, kind, "conll", Reading())
        (tmp_path / "out.conll").write_text(capsys.readouterr().out)
        assert read_corpus(tmp_path / "out.conll").sentences == expected
        tag_input(lambda: tagger, tmp_path / name, kind, "jsonl", Reading())
        records = list(map(json.loads, capsys.readouterr().out.splitlines()))
        assert [[entity["type"] for entity in own["entities"]] for own in records] == [own.mentions for own in expected]
        assert name != "in.jsonl" or [own["id"] for own in records] == list(range(len(texts)))
    (tmp_path / "latin.txt").write_bytes("Zürich".encode("latin-1"))
    with pytest.raises(InputError, match="--encoding"):
        tag_input(lambda: tagger, tmp_path / "latin.txt", None, None, Reading())


def test_following_the_advice_on_one_files_encoding_leaves_the_other_whole(tiny_models, tmp_path):
    (tmp_path / "s.conll").write_bytes("in O\nZürich B-LOC\n".encode("cp1252"))
    (tmp_path / "in.txt").write_text("nach München", encoding="utf-8")
    arguments = command("tag", "--support", tmp_path / "s.conll", "--model", tiny_models("bert"), tmp_path / "in.txt")
    assert b"--support-encoding" in subprocess.run(arguments, capture_output=True).stderr
    done = subprocess.run([*arguments, "--support-encoding", "cp1252"], capture_output=True, check=True)
    assert json.loads(done.stdout)["text"] == "nach München"


def test_a_pipe_is_answered_line_by_line_and_may_close(tiny_models, tmp_path):
    arguments = command("tag", "--support", write_conll(tmp_path / "s.conll", SUPPORT), "--model", tiny_models("bert"))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(arguments, text=True, bufsize=1, **pipes) as process:
        for number, text in enumerate(("saw Aa in Co", "went to Bi"), 1):
            process.stdin.write(text + "\n")
            record = json.loads(process.stdout.readline())
            assert (record["line"], record["text"]) == (number, text)
        process.stdout.close()
        process.stdin.write("and more\n")
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


@pytest.mark.parametrize("example", [(["Aa"], ["B-PER"]), (["saw", "Aa"], ["O", "B-PER"])], ids=["no O", "two words"])
def test_one_tiny_example_is_enough_to_start(tiny_models, example):
    words, tags = example
    assert list(Tagger([example], tiny_models("bert"), device="cpu").tag_words([words])) == [tags]


def test_a_custom_method_is_read_from_its_source_and_meets_composed_words(tiny_models, tmp_path):
    settings = Methods(custom={"mine": Custom(source=str(source := tmp_path / "mine.py"))})
    with pytest.raises(InputError, match=r"methods\.custom\.mine\.source"):
        Tagger(SUPPORT, tiny_models("bert"), method="mine", settings=settings)
    source.write_text("def predict(problem):\n    return [int(len(word) == 4) for word in problem.query.texts[0]]\n")
    tagger = Tagger([(["Aa"], ["B-PER"])], tiny_models("bert"), method="mine", settings=settings, device="cpu")
    assert tagger("to Rene\u0301") == [("Rene\u0301", "PER", 3, 8)]
