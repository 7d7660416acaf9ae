"""Small data sets for tests."""

import numpy as np
import polars as pl

import likeminded as lm
from likeminded.data.periods import Periods, cut
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.features import PairFeatures, feature_matrix


def table(columns, text):
    """A frame from rows such as "ana x, bo y"."""
    return pl.DataFrame([row.split() for row in text.split(",")], schema=columns.split(), orient="row")


def changed(data, **tables):
    """The data set with some tables replaced, or left out with None."""
    return lm.Dataset(**{**data.tables, **tables})


def features_of(data, periods=None, profile="ptp", method="paper"):
    evidence, periods = cut(data, periods or Periods())
    all_users = UserMatrices.build(evidence, periods)
    return PairFeatures.choose(evidence, all_users, method, profile), all_users, periods


def matrix_of(features, all_users, users, others):
    return feature_matrix(features.targets(all_users), features.others(all_users), users, others)


def some_pairs(all_users, count, seed=0):
    """Rows of pairs of different users: some random, some friends, some message partners."""
    rng = np.random.default_rng(seed)
    kinds = [
        rng.integers(len(all_users), size=(2, count)),
        *(m.nonzero() for m in (all_users.friends, all_users.message_days)),
    ]
    pairs = np.hstack([rng.permutation(np.array(kind), axis=1)[:, :count] for kind in kinds]).astype(np.int32)
    return np.ascontiguousarray(pairs[:, pairs[0] != pairs[1]])


def one_of_each_basis(model, count=1):
    return [*model.users.group_by("basis", maintain_order=True).head(count)["user_id"], "a typo"]
