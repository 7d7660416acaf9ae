"""What a fold hides from a model is hidden from its features too."""

from dataclasses import replace

import numpy as np
import pytest
from fixtures import changed

from likeminded.data.event_folds import event_folds
from likeminded.data.fold import LinkFolds
from likeminded.data.periods import Periods, cut
from likeminded.data.user_matrices import UserMatrices
from likeminded.storage.model_file import flatten


@pytest.fixture(params=["events dated", "events undated", "links dated", "links undated"])
def folds(request, community):
    kind, dates = request.param.split()
    names = ["events"] if kind == "events" else ["friends", "follows"]
    undated = {name: community.tables[name].drop("time") for name in names if dates == "undated"}
    (evidence, periods), rng = cut(changed(community, **undated), Periods()), np.random.default_rng(0)
    if kind == "links":
        return list(LinkFolds().split(evidence, periods, rng))
    all_users, described = UserMatrices.build(evidence, periods), np.ones(len(evidence.items), bool)
    return [one.fold for one in event_folds(evidence, periods, all_users, described, rng)]


def test_the_training_data_is_the_same_whatever_the_hidden_rows_hold(folds):
    fold, scrambled = folds[1], {}
    for name, table in fold.whole.tables.items():
        secret = np.zeros(len(table.left), bool) | fold.positives.get(name, False)
        if fold.cut is not None and table.time is not None:
            secret |= table.time >= fold.cut
        scrambled[name] = replace(table, right=np.where(secret, np.int32(0), table.right))
    other = replace(fold, whole=fold.whole.with_parts(scrambled))
    assert (fold.truth()[0] != other.truth()[0]).nnz
    np.testing.assert_equal(flatten(fold.user_matrices()), flatten(other.user_matrices()))
    np.testing.assert_equal(flatten(fold.without_activity()), flatten(other.without_activity()))


def test_targets_include_users_with_and_without_history(folds):
    fold = folds[0]
    all_users, (truth, known) = fold.user_matrices(), fold.truth()
    had = (all_users.seen if "events" in fold.positives else all_users.friends)[fold.user_rows]
    lengths = had.sum(axis=1)[truth.sum(axis=1) > 0]
    assert min((lengths == 0).sum(), (lengths > 0).sum()) >= 5
    assert not truth.multiply(had + known).nnz
