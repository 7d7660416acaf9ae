"""The linear models see an attribute as the pair of its values."""

import numpy as np
import polars as pl
import pytest
from studies.cohorts import cohort_of

import likeminded as lm
from likeminded.similarity.hybrid import CLASSIFICATION
from likeminded.similarity.linear import quiet_solvers
from likeminded.studies.models import Experiment, ModelRun, Protocol

USERS = np.arange(400)
KINDS = USERS % 2


def linear_aucs(values):
    """Users of one kind pick from the same items, so neither user's value says anything by itself."""
    rng, viewers = np.random.default_rng(0), np.repeat(USERS, 20)
    items = rng.integers(30, size=len(viewers)) + 30 * KINDS[viewers]
    events = pl.DataFrame({"user_id": viewers, "item_id": items})
    data = lm.Dataset(events, users=pl.DataFrame({"user_id": USERS, "trait": values}))
    (pairs,) = Experiment.by_user(cohort_of(data), Protocol(pairs=6000), rng).describe({"item": "best"})
    with quiet_solvers():
        rows, _ = ModelRun(pairs, CLASSIFICATION, 0).fit()
    found = {row.keys[2]: row.statistic.estimate().value for row in rows}
    return [found["linear"], found["l1 linear"]]


@pytest.mark.parametrize(
    "values",
    [np.where(KINDS, "f", "m"), 20 + 30 * KINDS + USERS // 20, np.where(USERS < 20, np.nan, KINDS + 0.5)],
    ids=["a category", "a number", "with gaps"],
)
def test_they_learn_that_like_goes_with_like(values):
    assert min(linear_aucs(values)) > 0.9


def test_they_learn_nothing_from_an_unrelated_attribute():
    assert linear_aucs(np.where(USERS < 200, "f", "m")) == pytest.approx([0.5, 0.5], abs=0.05)
