"""A test of `probability`: the chance that two users' cosine over the window exceeds the mean over pairs.

A model predicts it only for a user without recent events, and such a user has no cosine to check it by. So
some active users lose their recent events, and the truth comes from the very window that was hidden.

The fit that made the lists will not do, even with held-out users: those who keep part of their history lower
the mean that it learns to compare with, and its probabilities then seem too high.
"""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass

import numpy as np
import polars as pl

from likeminded.core.arrays import Array, Bool, Float64
from likeminded.core.metrics import SMALLEST_CELL, Estimate, aucs, pair_masks, squared_error
from likeminded.core.products import paired_dots
from likeminded.evaluation.backtest import ESTIMATE, World
from likeminded.similarity.profiles import Profiler, mean_similarity, possible_profile
from likeminded.similarity.scorer import above_mean

_HIDDEN_SHARE = 0.2
_MOST_HIDDEN = 2500
_MOST_PAIRS = 100_000
_JACKKNIFE_GROUPS = 40
_BINS = 10
_SIZES = {"method": pl.String, "users": pl.Int64, "pairs": pl.Int64}


@dataclass(frozen=True)
class PairTest:
    known: World
    pairs: pl.DataFrame  # `user_id`, whose recent events are hidden, and `other_id`, who lost none.
    alike: Float64  # 1 where the cosine is above the mean.
    masks: Array  # (replicates, pairs)


def pair_test(whole: World, profile: str, rng: np.random.Generator) -> PairTest | None:
    """None where there are too few users, or no pair of one kind."""
    active = rng.permutation(np.flatnonzero(whole.all_users.active))
    hidden, others = np.split(active, [min(int(len(active) * _HIDDEN_SHARE), _MOST_HIDDEN)])
    if len(hidden) < SMALLEST_CELL:
        return None
    count = len(hidden) * len(others)
    places = np.divmod(np.sort(rng.choice(count, min(count, _MOST_PAIRS), replace=False)), len(others))
    user_rows, other_rows = hidden[places[0]], others[places[1]]
    alike = _above_mean(whole, profile, user_rows, other_rows)
    if alike.all() or not alike.any():
        return None
    names, groups = whole.evidence.users, min(_JACKKNIFE_GROUPS, len(hidden))
    pairs = pl.DataFrame({"user_id": names.texts(user_rows), "other_id": names.texts(other_rows)})
    masks = pair_masks(places[0] % groups, places[1] % groups, groups)
    return PairTest(_without_recent(whole, hidden), pairs, alike.astype(np.float64), masks)


def pair_scores(test: PairTest | None, chances: Mapping[str, Float64]) -> pl.DataFrame:
    """The AUC and Brier score of each method's probabilities, and how far their mean is from the truth's."""
    rows = [
        (method, test.pairs["user_id"].n_unique(), test.pairs.height, name, *astuple(estimate))
        for method, chance in chances.items()
        if test is not None
        for name, estimate in _pair_metrics(test, chance).items()
    ]
    return pl.DataFrame(rows, {**_SIZES, "metric": pl.String, **ESTIMATE}, orient="row")


def calibration(test: PairTest | None, chances: Mapping[str, Float64]) -> pl.DataFrame:
    """For each tenth of the pairs by probability: its mean, and the share that is truly above the mean."""
    rows = [(method, *row) for method, chance in chances.items() if test for row in _bins(test, chance)]
    return pl.DataFrame(rows, {**_SIZES, "predicted": pl.Float64, **ESTIMATE}, orient="row")


def _without_recent(whole: World, user_rows: Array) -> World:
    events = whole.evidence.events
    gone = np.isin(events.left, user_rows) & whole.periods.in_window(events.time, len(events.left))
    return whole.with_events(whole.events.filter(~gone))


def _above_mean(whole: World, profile: str, user_rows: Array, other_rows: Array) -> Bool:
    recent = whole.all_users.recent
    units = Profiler.build(whole.evidence, possible_profile(whole.evidence, profile), recent).units(recent)
    cosines = paired_dots(units, units, user_rows.astype(np.int32), other_rows.astype(np.int32))
    mean = mean_similarity(units[np.flatnonzero(whole.all_users.active)])
    return above_mean(cosines, mean) > 0


def _pair_metrics(test: PairTest, chance: Float64) -> dict[str, Estimate]:
    return {
        "auc": Estimate.from_replicates(aucs(test.alike, chance, test.masks)),
        "brier": Estimate.from_replicates(
            np.array([squared_error(test.alike, chance, mask) for mask in test.masks])
        ),
        "bias": Estimate.of_difference(_means(chance, test.masks), _means(test.alike, test.masks)),
    }


def _bins(test: PairTest, chance: Float64) -> Iterator[tuple[float, ...]]:
    bins = np.digitize(chance, np.quantile(chance, np.arange(1, _BINS) / _BINS))
    for number in np.unique(bins):
        inside = bins == number
        users, others = (column.filter(inside).n_unique() for column in test.pairs)
        if min(users, others) >= SMALLEST_CELL:
            observed = Estimate.from_replicates(_means(test.alike[inside], test.masks[:, inside]))
            yield users, int(inside.sum()), float(chance[inside].mean()), *astuple(observed)


def _means(values: Float64, masks: Array) -> Float64:
    return np.array([values[mask].mean() if mask.any() else np.nan for mask in masks])
