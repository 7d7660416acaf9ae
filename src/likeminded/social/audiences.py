"""Look-alike audiences: the users who most resemble some seeds, and a test on held-out seeds."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import matmul
from typing import Self

import numpy as np
import polars as pl
from scipy.special import expit

from likeminded.core import progress
from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Float64,
    Int32,
    Sparse,
    canonical,
    column_sizes,
    l1_normalize,
    l2_normalize,
    places_of,
    row_sizes,
    scaled_columns,
    scaled_rows,
    varies,
    with_values,
)
from likeminded.core.metrics import share_interval
from likeminded.core.products import chained_matmul, product_sizes, transposed_matmul
from likeminded.core.ranking import Ranked, rounded
from likeminded.data.evidence import Evidence
from likeminded.data.user_matrices import UserMatrices, as_matrix
from likeminded.similarity.embeddings import Ridge, shrinkage_of
from likeminded.similarity.graph import SocialGraph

# SECTION: What users can have in common with seeds, as matrices with a row per user.


@dataclass(frozen=True)
class Traits:
    """Each kind is a list of factors, since everyone's tags would be several times the size of the events."""

    graph: SocialGraph
    tags: Sparse  # (items, tags), weighed by rarity. An item with many tags counts no more than one with few.

    @classmethod
    def build(cls, evidence: Evidence, all_users: UserMatrices, graph: SocialGraph) -> Self:
        tags = as_matrix(evidence.item_tags, len(evidence.items), len(evidence.tags))
        holders = product_sizes(all_users.seen, tags)[1] if tags.nnz else column_sizes(tags)
        rarity = np.log((len(all_users) + 1) / np.maximum(holders, 1))
        return cls(graph, l2_normalize(scaled_columns(tags, rarity)))

    def __call__(self, batch: UserMatrices) -> dict[str, list[Sparse]]:
        liked = l2_normalize(with_values(batch.strengths, np.sqrt(batch.strengths.data)))
        lengths, _ = product_sizes(liked, self.tags)
        return {
            "liked items": [liked],
            "seen items": [batch.seen],
            "tags": [scaled_rows(liked, 1 / np.where(lengths > 0, lengths, 1)), self.tags],
            **{name: [block] for name, block in self.graph.blocks(batch).items()},
        }


# SECTION: How much each user looks like some seeds.
#
# For each kind of trait, a ridge regression tells seeds from other users. A logistic regression then weighs
# the kinds. It sees each user only through ridges that did not know whether that user is a seed, and starts
# from weights that suit most campaigns, which is where a handful of seeds leaves it.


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
class LookalikeModel:
    traits: Traits
    all_users: UserMatrices
    seed: int

    def scores(self, seed_rows: Int32, outsiders: UserMatrices) -> Float32:
        """For everyone. `seed_rows` are sorted, and `outsiders` are seeds who are not in the data."""
        rng, all_users = np.random.default_rng(self.seed), self.all_users
        rest = np.setdiff1d(np.arange(len(all_users)), seed_rows, assume_unique=True)
        others, seeds = (np.sort(rng.permutation(rows)[:_MOST_OF_EACH]) for rows in (rest, seed_rows))
        sample = all_users.take(np.r_[others, seeds]).followed_by(outsiders)
        is_seed = np.arange(len(sample)) >= len(others)
        folds = np.r_[rng.permutation(len(others)), rng.permutation(is_seed.sum())] % _FOLDS
        learned, applied = self._signals(sample, is_seed, folds)
        names = [name for name, values in learned.items() if varies(values)]
        means, spreads = ({n: of(learned[n], dtype=float) for n in names} for of in (np.mean, np.std))

        def standard(signals: dict[str, Array], name: str) -> Array:
            return np.asarray(_OUTLIER * np.arcsinh((signals[name] - means[name]) / spreads[name] / _OUTLIER))

        design = np.column_stack([np.ones(len(sample)), *(standard(learned, name) for name in names)])
        scores = np.zeros(len(all_users))
        for name, weight in zip(names, _weights(design, is_seed, names), strict=True):
            scores += weight * standard(applied, name)
        return scores.astype(np.float32)

    def _signals(
        self, sample: UserMatrices, is_seed: Bool, folds: Array
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Those of the sample, each from their own fold, and those of everyone, as a mean over the folds."""
        labels = (is_seed[:, None] & (folds[:, None] != np.arange(_FOLDS))).astype(np.float32)
        theirs, own, inside = self._all_users_traits, self.traits(sample), sample.user_rows != NOBODY
        sides: dict[str, tuple[list[Sparse], list[Sparse], Float32]] = {}
        # Few seeds among many users support less detail.
        penalty, shrinkage = _PENALTY / np.sqrt(is_seed.mean()), np.ones(len(sample), np.float32)
        for name in own.keys() - {"network"}:
            rows = canonical(reduce(matmul, own[name]))
            for weights in Ridge.fit({name: rows}, None, labels, shrinkage, {name: penalty}).weights.values():
                sides[name] = own[name], theirs[name], weights
        marks = np.zeros((len(self.all_users), _FOLDS), np.float32)
        marks[sample.user_rows[inside]] = labels[inside]
        links = own["network"], theirs["network"]
        sides["seeds among contacts"] = *links, marks
        sides["contacts in common"] = *links, transposed_matmul(links[0][0], labels - labels.mean(axis=0))
        if "liked items" in sides:
            _, factors, weights = sides["liked items"]
            sides["contacts' items"] = (
                [_informants(sample)],
                [self._informants],
                chained_matmul(factors, weights),
            )
        learned = {n: chained_matmul(f, w)[np.arange(len(sample)), folds] for n, (f, _, w) in sides.items()}
        applied = {
            n: chained_matmul(f, w.mean(axis=1, keepdims=True))[:, 0] for n, (_, f, w) in sides.items()
        }
        learned, applied = learned | _amounts(sample), applied | _amounts(self.all_users)
        return {name: learned[name] for name in _PRIORS if name in learned}, applied

    @cached_property
    def _all_users_traits(self) -> dict[str, list[Sparse]]:
        return self.traits(self.all_users)

    @cached_property
    def _informants(self) -> Sparse:
        return _informants(self.all_users)


def _informants(batch: UserMatrices) -> Sparse:
    """Contacts speak for a user as far as the user's own history does not."""
    return scaled_rows(l1_normalize(batch.contacts), 1 - shrinkage_of(batch.seen))


def _amounts(batch: UserMatrices) -> dict[str, Array]:
    return {"length of history": np.log1p(row_sizes(batch.seen))}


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


# SECTION: An audience for some seeds, and a test of it on seeds that were held out.


FEWEST_TO_TEST = 5
_ENOUGH_HELD_OUT = 200
_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Audience:
    likeness: LookalikeModel
    seed_rows: Int32  # Sorted.
    outsiders: UserMatrices  # Seeds who are not in the data.
    allowed: Bool  # (users,) Before the seeds are left out.

    def best(self, k: int) -> Ranked:
        return self._ranked(self.likeness.scores(self.seed_rows, self.outsiders), self.seed_rows[:0], k)

    def lift(self, k: int | None) -> pl.DataFrame:
        """Of at least `FEWEST_TO_TEST` seeds in the data."""
        rng, field = np.random.default_rng(self.likeness.seed), int(self._open(self.seed_rows[:0]).sum())
        sizes = np.setdiff1d([*(round(share * field) for share in _SHARES), min(k or 0, field)], [0])
        # A fifth at a time, until there are enough to judge by.
        folds = np.array_split(rng.permutation(self.seed_rows), FEWEST_TO_TEST)
        folds = folds[: -(-_ENOUGH_HELD_OUT // len(folds[0]))]
        activity, found = _activity(self.likeness.all_users, rng), np.zeros((2, len(sizes)))
        for held_out in progress.track("Testing the audience", folds):
            scores = self.likeness.scores(np.setdiff1d(self.seed_rows, held_out), self.outsiders)
            for counts, order in zip(found, (scores, activity), strict=True):
                rows = self._ranked(order, held_out, int(sizes.max(initial=1))).rows
                counts += np.cumsum(np.isin(rows, held_out))[sizes - 1]
        count, chance = sum(map(len, folds)), sum(len(fold) * sizes / (field + len(fold)) for fold in folds)
        low, high = share_interval(found[0], count)
        columns: dict[str, Array] = {
            "recall": found[0] / count,
            "low": low,
            "high": high,
            "lift": found[0] / chance,
            "most_active_recall": found[1] / count,
            "most_active_lift": found[1] / chance,
        }
        shown = {name: rounded(values) for name, values in columns.items()}
        return pl.DataFrame({"size": sizes, "held_out": np.full(len(sizes), count), **shown})

    def _open(self, held_out: Int32) -> Bool:
        """Who may be chosen. A list of customers to exclude usually holds the seeds, who must be findable."""
        users = self.allowed.copy()
        users[self.seed_rows] = False
        users[held_out] = True
        return users

    def _ranked(self, scores: Float32, held_out: Int32, k: int) -> Ranked:
        return Ranked.from_dense(np.where(self._open(held_out), scores, np.float32(-np.inf))[None], k)


def _activity(all_users: UserMatrices, rng: np.random.Generator) -> Float32:
    """By items seen in the window, and then ever. Ties fall at random, since seeds may be a range of ids."""
    order = np.lexsort((rng.random(len(all_users)), row_sizes(all_users.seen), row_sizes(all_users.recent)))
    return places_of(order, len(all_users)).astype(np.float32)
