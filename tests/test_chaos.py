"""A short form of `python -m tests.chaos`, on a site with no accounting."""

import pytest

from tests.chaos import TWO_RANKS, unleash

SANDBOX = {"SANDBOX_SACCT": "0"}


@pytest.mark.usefixtures("slurm")
def test_a_disturbed_grid_ends_exactly_as_an_undisturbed_one(study):
    work = ("train.max_episodes=240", "train.validate_every=40", "train.patience=99", "episodes.test=60")
    assert unleash(study, 5, 0, [(*work, *TWO_RANKS)]).total() == 5
