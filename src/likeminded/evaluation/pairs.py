"""A test of `probability`: the chance that two users' cosine over the window exceeds the mean over pairs.

A model predicts it only for a user without recent events, and such a user has no cosine to check it by. So
some active users lose their recent events, and the truth comes from the very window that was hidden.

The fit that made the lists will not do, even with held-out users: those who keep part of their history lower
the mean that it learns to compare with, and its probabilities then seem too high.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.random import Generator

from likeminded.core.arrays import Array, Float64
from likeminded.core.metrics import SMALLEST_CELL, aucs, pair_masks, squared_error
from likeminded.core.products import paired_dots
from likeminded.data.evidence import Evidence
from likeminded.data.fold import Fold, inactive_fold
from likeminded.data.periods import Periods
from likeminded.data.user_matrices import UserMatrices
from likeminded.evaluation.backtest import Keys, Score, as_frame, run
from likeminded.similarity.profiles import Profiler, mean_similarity, possible_profile
from likeminded.similarity.scorer import above_mean

_HIDDEN_SHARE = 0.2
_MOST_HIDDEN = 2500
_MOST_PAIRS = 100_000
_JACKKNIFE_GROUPS = 40
_BINS = 10


@dataclass(frozen=True)
class PairTest:
    """Random pairs of a user whose recent events the fold hides, and an active user who lost none."""

    fold: Fold
    pairs: pl.DataFrame  # `user_id`, who is hidden, and `other_id`.
    alike: Float64  # 1 where the cosine is above the mean.
    masks: Array  # (replicates, pairs)

    @classmethod
    def draw(cls, evidence: Evidence, periods: Periods, profile: str, rng: Generator) -> Self | None:
        """Choose the users and pairs. None where there are too few users, or all pairs have one label."""
        all_users = UserMatrices.build(evidence, periods)
        active, recent = np.flatnonzero(all_users.active).astype(np.int32), all_users.recent
        hidden_count = min(int(len(active) * _HIDDEN_SHARE), _MOST_HIDDEN)
        hidden, others = np.split(rng.permutation(active), [hidden_count])
        if hidden_count < SMALLEST_CELL:
            return None
        count, groups = hidden_count * len(others), min(_JACKKNIFE_GROUPS, hidden_count)
        places = np.divmod(np.sort(rng.choice(count, min(count, _MOST_PAIRS), replace=False)), len(others))
        user_rows, other_rows = hidden[places[0]], others[places[1]]
        units = Profiler.build(evidence, possible_profile(evidence, profile), recent).units(recent)
        alike = above_mean(paired_dots(units, units, user_rows, other_rows), mean_similarity(units[active]))
        if alike.all() or not alike.any():
            return None
        ids = {"user_id": evidence.users.texts(user_rows), "other_id": evidence.users.texts(other_rows)}
        masks = pair_masks(places[0] % groups, places[1] % groups, groups)
        return cls(inactive_fold(evidence, periods, hidden), pl.DataFrame(ids), alike.astype(float), masks)


def pair_frames(test: PairTest | None, chances: Mapping[str, Float64]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The frames `pairs` and `calibration` for each method's probabilities. Without a test they are empty."""
    groups = {(test.pairs["user_id"].n_unique(), test.pairs.height): test} if test else {}
    scores = as_frame(run(chances, groups, _metrics), users=int, pairs=int, method=str, metric=str)
    bins = {(name, *keys): share for name in chances if test for keys, share in _bins(chances[name], test)}
    calibration = as_frame(bins, method=str, users=int, pairs=int, predicted=float)
    return scores.select("method", pl.exclude("method")), calibration


def _metrics(chance: Float64, test: PairTest) -> dict[str, Score]:
    """The AUC and Brier score of some probabilities, and how far their mean is from the truth's."""
    return {
        "auc": Score(aucs(test.alike, chance, test.masks)),
        "brier": Score(np.array([squared_error(test.alike, chance, mask) for mask in test.masks])),
        "bias": _mean(chance, test.masks).minus(_mean(test.alike, test.masks)),
    }


def _bins(chance: Float64, test: PairTest) -> Iterator[tuple[Keys, Score]]:
    """For each tenth of the pairs by probability: its sizes and mean, and the share that is truly alike."""
    bins = np.digitize(chance, np.quantile(chance, np.arange(1, _BINS) / _BINS))
    for number in np.unique(bins):
        inside = bins == number
        users, others = (column.filter(inside).n_unique() for column in test.pairs)
        if min(users, others) >= SMALLEST_CELL:
            observed = _mean(test.alike[inside], test.masks[:, inside])
            yield (users, int(inside.sum()), float(chance[inside].mean())), observed


def _mean(values: Float64, masks: Array) -> Score:
    return Score(np.array([values[mask].mean() if mask.any() else np.nan for mask in masks]))
