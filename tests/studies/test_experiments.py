import numpy as np
import polars as pl
import pytest
from fixtures import changed
from studies.cohorts import cohort_of

from likeminded.data.periods import instant
from likeminded.studies.models import Experiment, Protocol

PROTOCOL = Protocol(pairs=4000, folds=3)


def experiment_of(data, way):
    return way(cohort_of(data, window=7), PROTOCOL, np.random.default_rng(0))


def with_other_recent_items(data, experiment, users):
    cohort = experiment.cohort
    theirs = pl.col("user_id").is_in(cohort.evidence.users.texts(cohort.users.user_rows[users]).implode())
    theirs &= pl.col("time") >= instant(cohort.periods.as_of - cohort.periods.window)
    item = pl.when(theirs).then(pl.col("item_id").shuffle(seed=0)).otherwise("item_id")
    return changed(data, events=data.tables["events"].with_columns(item_id=item))


@pytest.mark.parametrize("way", [Experiment.by_pair, Experiment.by_user])
def test_seventy_to_thirty_with_no_pair_twice_and_folds_that_share_out_the_training(community, way):
    experiment = experiment_of(community, way)
    pairs = [
        frozenset(pair)
        for part in (experiment.training, experiment.test)
        for pair in zip(part.first, part.second, strict=True)
    ]
    assert (len(experiment.training), len(experiment.test), len(set(pairs)), min(map(len, pairs))) == (
        2800,
        1200,
        4000,
        2,
    )
    assert (sum(fold.held_out.astype(int) for fold in experiment.validation) == 1).all()
    trained = np.isin(experiment.test.first, np.r_[experiment.training.first, experiment.training.second])
    assert trained.all() if way == Experiment.by_pair else not trained.any()


def test_by_user_nothing_but_the_tests_labels_depends_on_the_test_users_window(community):
    experiment = experiment_of(community, Experiment.by_user)
    other = experiment_of(
        with_other_recent_items(community, experiment, experiment.fold_numbers < 0), Experiment.by_user
    )
    before, after = (one.describe({"rtp": "best"})[0] for one in (experiment, other))
    np.testing.assert_array_equal(before.training.values, after.training.values)
    np.testing.assert_array_equal(before.training.similarity, after.training.similarity)
    np.testing.assert_array_equal(before.test.values, after.test.values)
    assert not np.allclose(before.test.similarity, after.test.similarity)


def test_by_pair_no_feature_depends_on_the_targets_window(community):
    experiment = experiment_of(community, Experiment.by_pair)
    other = experiment_of(
        with_other_recent_items(community, experiment, experiment.fold_numbers == 0), Experiment.by_pair
    )
    before, after = (one.describe({"rtp": "paper"})[0].test.values for one in (experiment, other))
    theirs = experiment.fold_numbers[experiment.test.first] == 0
    np.testing.assert_array_equal(before[theirs], after[theirs])
    assert not np.array_equal(before[~theirs], after[~theirs], equal_nan=True)


def test_the_papers_columns_of_the_default_are_the_papers_features(community):
    experiment = experiment_of(community, Experiment.by_user)
    ours, theirs = (experiment.describe({"ptp": method})[0] for method in ("best", "paper"))
    ours = ours.published
    assert len(ours.features.chosen.names) == 10
    np.testing.assert_array_equal(ours.test.values, theirs.test.values)
