"""Fit the ranker to labelled candidate lists. Only fitting imports this module."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from likeminded import progress
from likeminded.arrays import Array, Bool, Float32, Float64, places_in_lists, varies
from likeminded.recommending.ranker import Ranker, matrix, settledness, shapes
from likeminded.recommending.ranker_examples import Lists
from likeminded.recommending.signal_kinds import SIGNALS, may_be_negative
from likeminded.similarity.circle_features import AMOUNTS
from likeminded.trees.boosting import Examples, as_forest, boost, no_trees

TREES = {
    "objective": "lambdarank",
    "lambdarank_truncation_level": 25,
    "num_iterations": 60,
    "learning_rate": 0.04,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.5,
}
_FEWEST_LISTS_FOR_TREES = 300
_LIST_LENGTH = 20
_TOP = 10
_PENALTY = 1e-3
_PRIOR_LISTS = 2


def fit_ranker(lists: Lists, names: tuple[str, ...], seed: int, threads: int) -> Ranker:
    values, numeric = matrix(lists.signals, names), np.zeros(len(names), np.int32)
    scales = np.sqrt(np.square(values).sum(axis=0, dtype=float) / np.maximum((values != 0).sum(axis=0), 1))
    prior = np.zeros((2, 2, len(names)), np.float32)
    prior[:, 1] = [SIGNALS[name].prior for name in names]
    ranker = Ranker(names, np.where(scales > 0, scales, 1).astype(np.float32), prior, no_trees(numeric))
    steps = progress.track("Learning to rank", range(3))
    if (free := np.array([SIGNALS[name].reason != AMOUNTS for name in names]) & varies(values)).any():
        signed = np.array(
            [[[may_be_negative(name, settled) for name in names]] * 2 for settled in (False, True)]
        )
        design = np.hstack(shapes(values[:, free], ranker.scales[free]))
        blend = _Blend(design, settledness(lists.signals), lists, prior[..., free], signed[..., free])
        next(steps)
        found = blend.fit(blend.prior, np.ones(len(values)))
        next(steps)
        # Only the top of a list is ever seen, so learn again with the weight on what came first.
        found = blend.fit(found, _TOP / (_TOP + blend.places(found)))
        weights = prior.copy()
        weights[..., free] = found
        ranker = replace(ranker, weights=weights)
    if len(lists.sizes) >= _FEWEST_LISTS_FOR_TREES:
        next(steps)
        rising = [int(SIGNALS[name].rising) for name in names]
        settings = {**TREES, "monotone_constraints": rising, "seed": seed, "num_threads": threads}
        examples = Examples(values, lists.labels, np.ones(len(values)))
        booster = boost(
            examples, numeric, settings, group=lists.sizes, init_score=ranker.scores(lists.signals)
        )
        ranker = replace(ranker, forest=as_forest(booster, numeric))
    list(steps)
    return ranker


@dataclass(frozen=True)
class _Blend:
    """A softmax over each list, in which a right answer counts for what it would add to the list's NDCG."""

    design: Float32
    settled: Float32
    lists: Lists
    prior: Float32
    signed: Bool

    def fit(self, start: Float32, attention: Float64) -> Float32:
        sizes, labels = self.lists.sizes, self.lists.labels
        starts = np.cumsum(sizes) - sizes
        ideal = np.cumsum(1 / np.log2(np.arange(2, _LIST_LENGTH + 2)))
        wanted = attention * labels / np.repeat(ideal[np.minimum(self.lists.wanted, _LIST_LENGTH) - 1], sizes)
        wanted /= wanted.sum()
        totals, penalty = np.add.reduceat(wanted, starts), _PENALTY + _PRIOR_LISTS / len(sizes)
        mix = np.array([1 - self.settled, self.settled])

        def loss(flat: Float64) -> tuple[float, Float64]:
            scores = self._scores(flat).astype(np.float64)
            scores -= np.repeat(np.maximum.reduceat(scores, starts), sizes)
            odds = attention * np.exp(scores)
            sums = np.add.reduceat(odds, starts)
            errors = (odds * np.repeat(totals / sums, sizes) - wanted).astype(np.float32)
            apart = flat - self.prior.ravel()
            slopes = np.concatenate([(errors * share) @ self.design for share in mix])
            value = totals @ np.log(sums) - wanted @ scores + penalty * apart @ apart
            return value, slopes + 2 * penalty * apart

        bounds = [(None if signed else 0, None) for signed in self.signed.ravel()]
        best = minimize(
            loss, start.ravel().astype(np.float64), jac=True, bounds=bounds, options={"maxiter": 40}
        )
        return np.asarray(best.x.reshape(start.shape), np.float32)

    def places(self, weights: Float32) -> Array:
        """Each row's place in its list, from 0."""
        sizes = self.lists.sizes
        order = np.lexsort((-self._scores(weights), np.repeat(np.arange(len(sizes)), sizes)))
        return places_in_lists(sizes)[np.argsort(order)]

    def _scores(self, weights: Array) -> Float32:
        new, settled = (self.design @ row for row in weights.reshape(2, -1).astype(np.float32))
        return np.asarray(new + (settled - new) * self.settled)
