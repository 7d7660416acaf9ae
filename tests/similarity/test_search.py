"""Searching more active users than are scored in full, with the parameters of a small model."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import likeminded as lm
from likeminded.data.periods import Periods, cut
from likeminded.data.state import ModelSettings
from likeminded.fitting import build
from likeminded.similarity import measured
from likeminded.similarity.search import SETTINGS


@pytest.fixture(scope="module")
def larger():
    return cut(lm.synthesize(20_000, seed=3), Periods.parse(None, 7, None))


@pytest.fixture(scope="module")
def wide(model, larger):
    small, (evidence, periods), wide = model._fitted, larger, lm.LikeMinded()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            measured,
            "SETTINGS",
            replace(measured.SETTINGS, reads=2000, reads_per_neighbour=50, mean_size=100),
        )
        wide._state = build(ModelSettings(small.settings.method, periods, 0), evidence, small.parameters)
        assert wide.summary["active_users"] > 1.9 * SETTINGS.most_exact
        yield wide


@pytest.fixture(scope="module")
def users(wide):
    return wide.users["user_id"].head(200)


def test_it_finds_nearly_all_of_the_exact_neighbours(wide, users):
    found, exact = (wide.similar(users, 15, exact=exact) for exact in (False, True))
    reached = found["similarity"] >= exact.select(pl.min("similarity").over("user_id")).to_series()
    assert reached.filter(found["basis"] != "recent").mean() >= 0.95
    assert reached.filter(found["basis"] == "recent").mean() >= 0.97
    assert not (found["user_id"] == found["other_id"]).any()
    assert (found["similarity"] <= exact["similarity"]).all()


@pytest.mark.parametrize("exact", [False, True])
def test_the_similarities_are_those_of_score(wide, users, exact):
    found = wide.similar(users, 15, exact=exact)
    assert found["similarity"].equals(wide.score(found)["similarity"])


def test_a_batch_gives_each_users_own_answer_also_after_saving(wide, users, tmp_path):
    wide.save(tmp_path / "m.lm")
    again = lm.load(tmp_path / "m.lm")
    assert pl.concat(again.similar(user) for user in users[:20]).equals(wide.similar(users[:20]))


def test_a_long_list_holds_everyone_and_equals_listed_pairs_to_the_bit(wide):
    fitted = wide._fitted
    all_users, others = fitted.cache.all_users, fitted.cache.index.user_rows
    users = np.flatnonzero(~all_users.active)[:5].astype(np.int32)
    ranked = fitted.search.neighbours(all_users.take(users), len(others))
    assert (ranked.sizes == len(others)).all()
    np.testing.assert_array_equal(
        ranked.scores, fitted.scorer.pairs(all_users, users[ranked.owners], ranked.rows).similarity
    )
