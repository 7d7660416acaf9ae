"""Who is likely to adopt an item next.

The next adopter is drawn from a mixture. Four components are priors: over all users or only those without
events yet, evenly or by their links. The others go by recent events, with any item or with the item's tags,
at several half-lives. The weights are those under which the latest adoptions were likeliest, given only what
came before.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float64,
    Int32,
    Sparse,
    canonical,
    cell_rows,
    l1_normalize,
    row_sizes,
    row_sums,
    scaled_columns,
    take_rows,
    with_values,
)
from likeminded.core.errors import require
from likeminded.core.products import paired_dots
from likeminded.data.evidence import Evidence
from likeminded.data.fold import Fold
from likeminded.data.history import ages_of, clock_of
from likeminded.data.periods import Periods
from likeminded.data.user_matrices import as_matrix
from likeminded.ratings.raters import pair_numbers, tag_matrix


@dataclass(frozen=True)
class AdoptionSettings:
    half_lives: tuple[float, ...] = (0.004, 0.02, 0.1, np.inf)
    """In shares of all events, so that they mean the same on any platform."""

    held_out_share: float = 0.1
    most_held_out: int = 5000
    em_rounds: int = 100


SETTINGS = AdoptionSettings()
_PRIORS = 4
_COMPONENTS = _PRIORS + 2 * len(SETTINGS.half_lives)


@dataclass(frozen=True)
class AdoptionHistory:
    """The mixture's components, as some evidence gives them."""

    evidence: Evidence
    ages: Sparse  # (users, items): see `ages_by_pair`.
    tags: Sparse  # (items, tags)

    @cached_property
    def priors(self) -> list[Float64]:
        """Distributions over the users. One that holds for nobody is all zero."""
        is_new = row_sizes(self.ages) == 0
        links = np.zeros(len(is_new), np.int64)
        for table in filter(None, (self.evidence.friends, self.evidence.follows)):
            links += np.bincount(np.r_[table.left, table.right], minlength=len(links))
        return [part / max(part.sum(), 1) for part in (np.ones(len(links)), links, is_new, is_new * links)]

    @cached_property
    def activities(self) -> list["_Activity"]:
        return [_Activity.build(self.ages, self.tags, half_life) for half_life in SETTINGS.half_lives]

    def has_seen(self, item: int) -> Bool:
        """For each user, whether they have an event with the item."""
        seen = np.zeros(self.ages.shape[0], bool)
        seen[cell_rows(self.ages)[self.ages.indices == item]] = True
        return seen

    def likelihoods(self, users: Int32, items: Int32) -> Float64:
        """(adoptions, components): the probability that each component gives the adopter."""
        distinct, places = np.unique(users, return_inverse=True)
        columns: list[Array] = [prior[users] for prior in self.priors]
        for activity in self.activities:
            theirs = take_rows(activity.weights, distinct)
            by_tag, untagged = activity.by_tag(take_rows(self.tags, items))
            plain, rows = row_sums(theirs)[places], np.arange(len(users), dtype=np.int32)
            tagged = paired_dots(canonical(theirs @ self.tags), by_tag, places.astype(np.int32), rows)
            columns += [plain, tagged + untagged * plain]
        return np.column_stack(columns)


@dataclass(frozen=True)
class Adoption:
    """The mixture's learned weights."""

    weights: Float64  # The priors; then for each half-life, by all events and by those with the tags.

    @classmethod
    def fit(cls, evidence: Evidence, periods: Periods, rng: Generator) -> Self:
        """By expectation maximisation, with a pseudo-count of one adoption from each component."""
        fold = _adoption_fold(evidence, periods, rng)
        known, adoptions = fold.training_evidence(), evidence.events.where(fold.positives["events"])
        history = AdoptionHistory(known, ages_by_pair(known), tag_matrix(known))
        likelihoods = history.likelihoods(adoptions.left, adoptions.right)
        weights = np.full(_COMPONENTS, 1 / _COMPONENTS)
        for _ in range(SETTINGS.em_rounds):
            joint = likelihoods * weights
            counts = (joint / joint.sum(axis=1, keepdims=True)).sum(axis=0)
            weights = (counts + 1) / (len(likelihoods) + _COMPONENTS)
        return cls(weights)

    def probabilities(self, history: AdoptionHistory, item: int | None) -> Float64:
        """Each user's probability of being the next to adopt the item, or without an item, to adopt any."""
        mixture = np.einsum("i,ij", self.weights[:_PRIORS], np.array(history.priors))
        item_tags = take_rows(history.tags, np.array([NOBODY if item is None else item]))
        by_half_life = self.weights[_PRIORS:].reshape(-1, 2)
        for activity, (plain, tagged) in zip(history.activities, by_half_life, strict=True):
            by_tag, untagged = activity.by_tag(item_tags)
            mixture += activity.weights @ (
                tagged * (history.tags @ by_tag.toarray()[0] + untagged[0]) + plain
            )
        if item is not None:
            mixture[history.has_seen(item)] = 0
        return np.asarray(mixture / (mixture.sum() or 1))

    def check(self) -> None:
        require(self.weights.shape == (_COMPONENTS,), "weights")


def ages_by_pair(evidence: Evidence) -> Sparse:
    """(users, items): the share of all events that came after the user's last with the item."""
    events = evidence.events
    ages = ages_of(events.where(events.lasts()), clock_of(events))
    return with_values(as_matrix(events, len(evidence.users), len(evidence.items)), ages)


@dataclass(frozen=True)
class _Activity:
    """All events, decayed at one half-life."""

    weights: Sparse  # (users, items), adding up to 1.
    totals: Float64  # By tag.

    @classmethod
    def build(cls, ages: Sparse, tags: Sparse, half_life: float) -> Self:
        weights = np.exp2(-ages.data.astype(np.float64) / half_life)
        weights /= weights.sum() or 1
        return cls(with_values(ages, weights), np.bincount(ages.indices, weights, tags.shape[0]) @ tags)

    def by_tag(self, item_tags: Sparse) -> tuple[Sparse, Float64]:
        """Split each item evenly among its tags.

        Returns:
            (items, tags): each tag's share of the item, divided by all activity with that tag. And for each
            item, the share that falls on no tag with any activity.
        """
        active, shares = self.totals > 1e-20, l1_normalize(item_tags)
        untagged = np.maximum(1 - row_sums(shares, shares.data * active[shares.indices]), 0)
        return scaled_columns(shares, active / np.where(active, self.totals, 1)), untagged


def _adoption_fold(evidence: Evidence, periods: Periods, rng: Generator) -> Fold:
    """Hide the latest events, or if undated, random pairs. The positives are some pairs' first events."""
    events, share = evidence.events, SETTINGS.held_out_share
    firsts, time, cut = np.roll(events.lasts(), 1), events.time, None
    if time is not None and (late := np.quantile(time, 1 - share, method="higher")) > time.min():
        later, cut = time >= late, int(late)
    else:
        later = (rng.random(firsts.sum()) < share)[pair_numbers(events)]
    adoptions = np.zeros(len(later), bool)
    adoptions[rng.permutation(np.flatnonzero(later & firsts))[: SETTINGS.most_held_out]] = True
    targets, hidden = np.unique(events.left[adoptions]), {"events": later} if cut is None else {}
    return Fold(evidence, periods, targets, hidden=hidden, cut=cut, positives={"events": adoptions})
