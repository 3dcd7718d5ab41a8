import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from hpc_ner.config import Episodes
from hpc_ner.data.augment import Augmenter, expand_mention
from hpc_ner.data.sampler import Sampler
from hpc_ner.data.store import EpisodeFile
from hpc_ner.data.tags import Sentence, to_bio
from hpc_ner.data.thesaurus import Thesaurus, find_thesaurus
from hpc_ner.errors import InputError
from tests.builders import make_sentences
from tests.conftest import unavailable

WORDS = "went,walked,strode\nnear\tbeside\nwith;having\n"


@pytest.fixture(scope="module")
def augmenter(tmp_path_factory):
    path = tmp_path_factory.mktemp("words") / "words.csv"
    path.write_bytes(b"\xef\xbb\xbf" + WORDS.replace("\n", "\r\n").encode())
    return Augmenter(Thesaurus(path), 0.3, 0)


def entities(sentence):
    return [(kind, sentence.words[first : last + 1]) for kind, first, last in get_entities(list(sentence.tags))]


@given(
    st.lists(st.tuples(st.sampled_from(["went", "Near", "x"]), st.sampled_from(["O", "O", "B-X", "I-X", "I-Y"]))),
    st.randoms(),
)
def test_no_operation_changes_an_entity(augmenter, pairs, chance):
    words, tags = zip(*pairs, ("went", "B-X"), strict=True)
    sentence, rng = Sentence(words, to_bio(tags)[0]), random.Random(chance.random())
    replaced, shortened = augmenter.replace_synonyms(sentence, rng), augmenter.delete_words(sentence, rng)
    expanded = expand_mention(sentence, ["more"], rng)
    for changed in (replaced, shortened, expanded):
        assert entities(changed) == entities(sentence)
        assert to_bio(changed.tags)[0] == changed.tags
    assert (replaced != sentence) == any(word != "x" and tag == "O" for word, tag in pairs)
    assert set(replaced.words) <= {"went", "walked", "strode", "Near", "Beside", "x"}
    assert len(shortened.words) <= len(words) < len(expanded.words) <= len(words) + 3


def test_copies_are_seeded_nested_and_of_each_kind_at_equal_odds(augmenter):
    pool = [Sentence(("went", "near", *words), ("O", "O", *tags)) for words, tags in make_sentences(200, 0)]
    sampler, growth = Sampler(pool, Episodes(), ""), []
    for index in range(60):
        plain = sampler.draw(index, 5)
        five, one = augmenter.augment(plain, index), augmenter.augment(sampler.draw(index, 1), index)
        assert (five.query, five.shots[:1]) == (plain.query, one.shots)
        for added, doubled in zip(plain.shots, five.shots, strict=True):
            assert doubled[:3] == added
            growth += [len(copy.words) - len(own.words) for own, copy in zip(added, doubled[3:], strict=True)]
    shares = [sum(map(test, growth)) / len(growth) for test in ((0).__gt__, (0).__eq__, (0).__lt__)]
    assert shares == pytest.approx([1 / 3] * 3, abs=0.05)


@pytest.mark.parametrize(
    ("language", "word", "synonym", "unlike"),
    [
        ("en", "large", "big", "small"),
        ("fr", "maison", "demeure", "maison"),
        ("de", "Wagen", "Automobil", "automobil"),
        ("it", "casa", "abitazione", "casa"),
        ("es", "amparo", "protección", "amparo"),
    ],
)
def test_real_thesauri(language, word, synonym, unlike):
    try:
        path = find_thesaurus(language, {})
    except InputError as error:
        unavailable(str(error))
    synonyms = Thesaurus(path).synonyms(word)
    assert synonym in synonyms
    assert unlike not in synonyms


def test_a_missing_thesaurus_says_how_to_get_one_without_root():
    with pytest.raises(InputError, match="without root, run `apt-get download mythes-xx"):
        find_thesaurus("xx", {})


def test_copies_are_stored_with_the_support_and_change_the_identity(study):
    (study.folder / "words.txt").write_text(WORDS)
    stored = []
    for enabled in (False, True):
        run, plan = study.prepare(f"augment.enabled={enabled}", f"augment.thesaurus.en={study.folder / 'words.txt'}")
        with EpisodeFile(run.episodes(plan.tasks[0].evaluations[0].episodes)) as file:
            episode = file.episode(0)
            stored.append((file.identity, episode.support_sizes.tolist(), list(map(file.sentence, episode.query))))
    plain, augmented = stored
    assert plain[0] != augmented[0]
    assert (plain[1], augmented[1], plain[2]) == ([3, 6, 9], [6, 12, 18], augmented[2])
