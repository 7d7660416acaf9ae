"""How much each user looks like some seeds.

For each kind of trait, a ridge regression tells seeds from other users. A logistic regression then weighs
the kinds. It sees each user only through ridges that did not know whether that user is a seed, and starts
from weights that suit most campaigns, which is where a handful of seeds leaves it.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import matmul

import numpy as np
from scipy.special import expit

from likeminded.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Sparse,
    row_sizes,
    scaled_rows,
    shares,
    tidy,
    varies,
)
from likeminded.data.snapshot import Snapshot
from likeminded.products import chained, transposed_times
from likeminded.recommending.audiences.traits import Traits
from likeminded.similarity.ridge import Ridge
from likeminded.similarity.tastes import trust_in

_PRIORS = {
    "liked items": 0.5,
    "seen items": 0.15,
    "tags": 0.45,
    "groups": 0.15,
    "segments": 0.08,
    "seeds among contacts": 0.1,
    "contacts in common": 0.05,
    "contacts' items": 0.05,
    "length of history": 0.1,
}
"""Log-odds for each standard deviation."""

_PRIOR_STRENGTH = 20
_FOLDS = 8
_MOST_OF_EACH = 40_000
"""Seeds, and other users, to learn from."""

_PENALTY = 1.3
_OUTLIER = 12


@dataclass(frozen=True)
class Likeness:
    traits: Traits
    everyone: Snapshot
    seed: int

    def scores(self, seed_rows: Int32, outsiders: Snapshot) -> Float32:
        """For everyone. `seed_rows` are sorted, and `outsiders` are seeds who are not in the data."""
        rng, everyone = np.random.default_rng(self.seed), self.everyone
        rest = np.setdiff1d(np.arange(len(everyone)), seed_rows, assume_unique=True)
        others, seeds = (np.sort(rng.permutation(rows)[:_MOST_OF_EACH]) for rows in (rest, seed_rows))
        sample = everyone.take(np.r_[others, seeds]).followed_by(outsiders)
        is_seed = np.arange(len(sample)) >= len(others)
        folds = np.r_[rng.permutation(len(others)), rng.permutation(is_seed.sum())] % _FOLDS
        learned, applied = self._signals(sample, is_seed, folds)
        names = [name for name, values in learned.items() if varies(values)]
        means, spreads = ({n: of(learned[n], dtype=float) for n in names} for of in (np.mean, np.std))

        def standard(signals: dict[str, Array], name: str) -> Array:
            return np.asarray(_OUTLIER * np.arcsinh((signals[name] - means[name]) / spreads[name] / _OUTLIER))

        design = np.column_stack([np.ones(len(sample)), *(standard(learned, name) for name in names)])
        scores = np.zeros(len(everyone))
        for name, weight in zip(names, _weights(design, is_seed, names), strict=True):
            scores += weight * standard(applied, name)
        return scores.astype(np.float32)

    def _signals(
        self, sample: Snapshot, is_seed: Bool, folds: Array
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Those of the sample, each from their own fold, and those of everyone, as a mean over the folds."""
        labels = (is_seed[:, None] & (folds[:, None] != np.arange(_FOLDS))).astype(np.float32)
        theirs, own, inside = self._everyones, self.traits(sample), sample.user_rows != NOBODY
        sides: dict[str, tuple[list[Sparse], list[Sparse], Float32]] = {}
        # Few seeds among many users support less detail.
        penalty, trust = _PENALTY / np.sqrt(is_seed.mean()), np.ones(len(sample), np.float32)
        for name in own.keys() - {"network"}:
            rows = tidy(reduce(matmul, own[name]))
            for weights in Ridge.fit({name: rows}, None, labels, trust, {name: penalty}).weights.values():
                sides[name] = own[name], theirs[name], weights
        marks = np.zeros((len(self.everyone), _FOLDS), np.float32)
        marks[sample.user_rows[inside]] = labels[inside]
        links = own["network"], theirs["network"]
        sides["seeds among contacts"] = *links, marks
        sides["contacts in common"] = *links, transposed_times(links[0][0], labels - labels.mean(axis=0))
        if "liked items" in sides:
            _, factors, weights = sides["liked items"]
            sides["contacts' items"] = [_informants(sample)], [self._informants], chained(factors, weights)
        learned = {n: chained(f, w)[np.arange(len(sample)), folds] for n, (f, _, w) in sides.items()}
        applied = {n: chained(f, w.mean(axis=1, keepdims=True))[:, 0] for n, (_, f, w) in sides.items()}
        learned, applied = learned | _amounts(sample), applied | _amounts(self.everyone)
        return {name: learned[name] for name in _PRIORS if name in learned}, applied

    @cached_property
    def _everyones(self) -> dict[str, list[Sparse]]:
        return self.traits(self.everyone)

    @cached_property
    def _informants(self) -> Sparse:
        return _informants(self.everyone)


def _informants(who: Snapshot) -> Sparse:
    """Contacts speak for a user as far as the user's own history does not."""
    return scaled_rows(shares(who.contacts), 1 - trust_in(who.seen))


def _amounts(who: Snapshot) -> dict[str, Array]:
    return {"length of history": np.log1p(row_sizes(who.seen))}


def _weights(design: Float64, is_seed: Bool, names: list[str]) -> Float64:
    """The first column of `design` is the intercept's."""
    from scipy.optimize import minimize

    prior = np.array([0, *(_PRIORS[name] for name in names)])
    strengths = np.array([0, *[_PRIOR_STRENGTH] * len(names)])

    def loss(weights: Float64) -> tuple[float, Float64]:
        logits, apart = design @ weights, weights - prior
        value = np.logaddexp(0, logits).sum() - logits[is_seed].sum() + strengths @ apart**2
        return value, (expit(logits) - is_seed) @ design + 2 * strengths * apart

    bounds = [(None, None), *[(0, None)] * len(names)]
    return np.asarray(minimize(loss, prior, jac=True, bounds=bounds).x[1:])
