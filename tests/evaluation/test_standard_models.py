from dataclasses import replace
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from evaluation.stand_ins import backtest_of, run, task_of
from fixtures import changed

import likeminded as lm
from likeminded.core.arrays import canonical
from likeminded.core.threads import one_blas_thread, using
from likeminded.data.periods import instant
from likeminded.evaluation import rivals, standard_models
from likeminded.evaluation.backtest import estimate
from likeminded.evaluation.standard_models import ALS, EASE, ease_weights


def genres(count, seed=0):
    """Each of 300 users has 10 of the 120 items, all from one of `count` genres."""
    rng, size = np.random.default_rng(seed), 120 // count
    rows = [(user, user % count * size + at) for user in range(300) for at in rng.permutation(size)[:10]]
    return lm.Dataset(pl.DataFrame(rows, ["user_id", "item_id"], orient="row"))


def test_ease_is_a_ridge_regression_of_each_item_on_the_others(monkeypatch):
    monkeypatch.setattr(standard_models, "_ITEMS_PER_BLOCK", 3)
    dense = (np.random.default_rng(0).random((50, 8)) < 0.4).astype(float)
    weights = ease_weights(canonical(dense), 5)
    for item in range(8):
        others = np.delete(dense, item, axis=1)
        expected = np.linalg.solve(others.T @ others + 5 * np.eye(7), others.T @ dense[:, item])
        assert weights[:, item] == pytest.approx(np.insert(expected, item, 0), abs=1e-5)


@pytest.mark.parametrize(("count", "verdict"), [(6, "worse"), (1, "unclear")], ids=["tastes", "no tastes"])
def test_they_beat_popularity_only_where_there_are_tastes_and_equal_it_without_history(count, verdict):
    result, _ = run(genres(count), standard=True)  # In likeminded's place stands popularity.
    for name in "als", "ease":
        assert estimate(result.leads, group="recent", metric="ndcg", method=name).verdict == verdict
        assert estimate(result.leads, group="unknown", metric="ndcg", method=name).value == 0
    assert "bound its cost" not in str(result)


def test_neither_hidden_events_nor_threads_change_a_rival(unrated):
    backtest = backtest_of(unrated)
    later = pl.col("time") >= instant(backtest.fold.cut)
    shuffled = pl.when(later).then(pl.col("item_id").shuffle(0).over(later)).otherwise("item_id")
    other = changed(unrated, events=unrated.tables["events"].with_columns(item_id=shuffled))
    other, task = backtest_of(other), task_of(backtest)
    assert other.fold.cut == backtest.fold.cut
    assert (task_of(other).truth.sum(0) != task.truth.sum(0)).any()

    def outcome(one, threads):
        with using(threads):
            found = rivals.Rivals.fit(one, 10, 0, np.random.default_rng(0))
        lists = {name: ranks.toarray().tolist() for name, ranks in found.lists(task, {}).items()}
        return found.fitted, found.fallback, found.trend_span, lists

    assert outcome(backtest, 1) == outcome(other, 3)


def test_tuning_leaves_a_poor_start(monkeypatch):
    backtest = backtest_of(genres(12))
    task, start = task_of(backtest, 2), {"l2": 100, "alpha": 1, "factors": 8}
    monkeypatch.setattr(ALS, "START", start)
    with one_blas_thread():
        tuned, sample = ALS().tune(backtest.all_users, task), ALS().sample(backtest.all_users)
        before, after = (task.ndcg(ALS().fit(sample, settings)(task)) for settings in (start, tuned))
    assert after > before


def test_past_their_limits_they_are_cut_down_and_say_so():
    models = {"als": ALS(most_work=1000), "ease": replace(EASE(), most_items=30, most_tuning_items=20)}
    with patch.object(rivals, "standard_models", lambda seed: models):
        result, _ = run(genres(6), standard=True)
    als, ease = result.setup.standard_models.values()
    assert (50 <= als.users <= 56, als.items, ease.items) == (True, 120, 30)
    assert f"To bound its cost, ALS learned from {als.users} users" in str(result)
    assert f"and the 30 most viewed items, with {ease.event_share:.0%} of" in str(result)
    hits, precision = (
        estimate(result.scores, by="all", method="ease", metric=name) for name in ("hits", "precision")
    )
    assert hits.value == pytest.approx(10 * precision.value)  # Its lists are full all the same.


def test_items_with_one_viewer_each_leave_nothing_to_learn_and_no_error():
    result, _ = run(lm.Dataset(pl.DataFrame({"user_id": range(60), "item_id": range(60)})), standard=True)
    assert "too few to tune ALS and EASE" in str(result)
