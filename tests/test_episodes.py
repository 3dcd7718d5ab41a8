import fcntl
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpc_ner.config import Episodes
from hpc_ner.data.presets import CorpusFile
from hpc_ner.data.sampler import Sampler
from hpc_ner.data.splits import find_split, make_pool
from hpc_ner.data.store import EpisodeFile, write_episodes
from hpc_ner.data.tags import Sentence
from hpc_ner.errors import InputError
from tests.builders import make_sentences, write_conll

POOL = list({s.words: s for s in make_sentences(400, 0, ("A", "B", "C", "D", "E"))}.values())
SETTINGS = st.builds(
    Episodes,
    query=st.integers(1, 40),
    ways=st.sampled_from(["all", 1, 3]),
    support_sampler=st.sampled_from(["sentences", "mentions"]),
    query_sampler=st.sampled_from(["stratified", "random"]),
    seed=st.integers(0, 99),
)


def support_of(draw, shots):
    return [sentence for shot in draw.shots[:shots] for sentence in shot]


@given(SETTINGS, st.integers(0, 10_000))
def test_episodes_are_paired_nested_and_disjoint(settings, index):
    sampler = Sampler(POOL, settings, "pool")
    five, one = sampler.draw(index, 5), Sampler(POOL, settings, "pool").draw(index, 1)
    assert (one.query, one.types, one.shots) == (five.query, five.types, five.shots[:1])
    sentences = five.query + support_of(five, 5)
    assert len({sentence.words for sentence in sentences}) == len(sentences)
    assert {name for sentence in sentences for name in sentence.mentions} <= {sampler.types[t] for t in five.types}
    assert len(five.query) + five.query_shortfall == settings.query


@given(st.integers(0, 999), st.integers(1, 5))
def test_each_sampler_keeps_its_bound_on_k(index, shots):
    by_sentences = support_of(Sampler(POOL, Episodes(), "").draw(index, shots), shots)
    assert len(by_sentences) == 5 * shots
    assert min(Counter(name for sentence in by_sentences for name in set(sentence.mentions)).values()) >= shots
    by_mentions = support_of(Sampler(POOL, Episodes(support_sampler="mentions"), "").draw(index, shots), shots)
    counts = Counter(name for sentence in by_mentions for name in sentence.mentions)
    assert len(counts) == 5
    assert shots <= min(counts.values()) <= max(counts.values()) <= 2 * shots


def test_rare_type_gives_what_it_has_and_half_stays_out_of_the_query():
    rare = [Sentence((f"rare{at}",), ("B-RARE",)) for at in range(3)]
    draw = Sampler(POOL + rare, Episodes(), "").draw(0, 5)
    assert sum(sentence in rare for sentence in draw.query) == 1
    assert sum(sentence in rare for sentence in support_of(draw, 5)) == 2
    assert draw.support_shortfall == [0, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("pool", "ways", "told"),
    [
        (POOL, 6, "episodes.ways is 6"),
        ([Sentence(("a",), ("O",))], "all", "no entities"),
        ([Sentence(("a",), ("B-X",))], "all", "too few"),
        ([Sentence((str(at), "b"), ("B-X", "B-Y")) for at in range(9)], 1, "too few"),
    ],
)
def test_impossible_episodes_are_refused(pool, ways, told):
    with pytest.raises(InputError, match=told):
        Sampler(pool, Episodes(ways=ways), "pool").draw(0, 1)


def test_stored_episodes_read_back_whole_with_no_lock(tmp_path):
    odd = [Sentence((f"nul\0{at}", "東京", ""), ("O", "B-Ä/ö", "O")) for at in range(9)]
    sampler = Sampler(POOL + odd, Episodes(), "")
    draws = [sampler.draw(index, 3) for index in range(4)]
    write_episodes(tmp_path / "e.h5", draws, sampler.types, "identity", {})
    locker = (tmp_path / "e.h5").open("rb")
    fcntl.flock(locker, fcntl.LOCK_EX)  # as on a cluster file system that grants no lock
    with locker, EpisodeFile(tmp_path / "e.h5") as file:
        for index, draw in enumerate(draws):
            episode = file.episode(index)
            assert list(map(file.sentence, episode.query)) == draw.query
            assert list(map(file.sentence, episode.support_at(2))) == support_of(draw, 2)


@pytest.mark.parametrize("has_val", [True, False])
def test_no_sentence_is_in_two_splits(study, has_val):
    shared = make_sentences(30, "shared")
    for split in ("train", "val", "test"):
        write_conll(study.folder / "en" / f"{split}.conll", make_sentences(50, split) * 2 + shared)
    config = study.load(*[] if has_val else ["datasets.toy.files.val=null"])
    tests = (find_split(config, "toy", "en", "test").file,)
    train, val, test = (
        [s.words for s in make_pool(find_split(config, "toy", "en", role, tests), 0, CorpusFile.read).sentences]
        for role in ("train", "val", "test")
    )
    assert len(set(train + val + test)) == len(train + val + test)
    assert (len(train), len(val), len(test)) == ((50, 50, 80) if has_val else (45, 5, 80))
