from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from studies.cohorts import cohort_of
from worlds import changed

from likeminded.data.periods import instant
from likeminded.studies.models import QUICK, Exam, Split

PROTOCOL = replace(QUICK, pairs=4000, folds=3)


def split_of(data, way):
    return way(cohort_of(data, window=7), PROTOCOL, np.random.default_rng(0))


def with_other_recent_items(data, split, users):
    world = split.cohort.world
    theirs = pl.col("user_id").is_in(
        world.evidence.users.texts(split.cohort.batch.user_rows[users]).implode()
    )
    theirs &= pl.col("time") >= instant(world.periods.as_of - world.periods.window)
    item = pl.when(theirs).then(pl.col("item_id").shuffle(seed=0)).otherwise("item_id")
    return changed(data, events=data.tables["events"].with_columns(item_id=item))


@pytest.mark.parametrize("way", [Split.by_pair, Split.by_user])
def test_seventy_to_thirty_with_no_pair_twice_and_folds_that_share_out_the_training(community, way):
    split = split_of(community, way)
    pairs = [
        frozenset(pair)
        for part in (split.training, split.test)
        for pair in zip(part.first, part.second, strict=True)
    ]
    assert (len(split.training), len(split.test), len(set(pairs)), min(map(len, pairs))) == (
        2800,
        1200,
        4000,
        2,
    )
    assert (sum(fold.held_out.astype(int) for fold in split.folds) == 1).all()
    trained = np.isin(split.test.first, np.r_[split.training.first, split.training.second])
    assert trained.all() if way == Split.by_pair else not trained.any()


def test_by_user_nothing_but_the_tests_labels_depends_on_the_test_users_window(community):
    split = split_of(community, Split.by_user)
    other = split_of(with_other_recent_items(community, split, split.hidden), Split.by_user)
    before, after = (Exam.of(one, "rtp", "best") for one in (split, other))
    np.testing.assert_array_equal(before.training.values, after.training.values)
    np.testing.assert_array_equal(before.training.similarity, after.training.similarity)
    np.testing.assert_array_equal(before.test.values, after.test.values)
    assert not np.allclose(before.test.similarity, after.test.similarity)


def test_by_pair_no_feature_depends_on_the_targets_window(community):
    split = split_of(community, Split.by_pair)
    other = split_of(with_other_recent_items(community, split, split.worlds == 0), Split.by_pair)
    before, after = (Exam.of(one, "rtp", "paper").test.values for one in (split, other))
    theirs = split.worlds[split.test.first] == 0
    np.testing.assert_array_equal(before[theirs], after[theirs])
    assert not np.array_equal(before[~theirs], after[~theirs], equal_nan=True)


def test_the_papers_columns_of_the_default_are_the_papers_features(community):
    split = split_of(community, Split.by_user)
    ours, theirs = Exam.of(split, "ptp", "best").published, Exam.of(split, "ptp", "paper")
    assert len(ours.features.chosen.names) == 10
    np.testing.assert_array_equal(ours.test.values, theirs.test.values)
