"""Who is around a user: friends, the network beyond them, message partners, groups and attribute segments."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from likeminded.core.arrays import (
    Array,
    Float32,
    Sparse,
    binarize,
    canonical,
    cell_rows,
    column_sizes,
    filter_cells,
    from_rows,
    l2_normalize,
    row_sizes,
    scaled_columns,
    scaled_rows,
    starts_of,
    with_values,
)
from likeminded.core.errors import require
from likeminded.core.products import largest_products
from likeminded.core.ranking import largest
from likeminded.data.evidence import Attribute, Evidence
from likeminded.data.user_matrices import UserMatrices

_MOST_PER_STEP = 64
_MOST_NEIGHBOURS = 150
_KNOTS = 5


class Circles(NamedTuple):
    """The circles of some users, a row each."""

    neighbours: dict[str, Sparse]  # Weights on other users.
    blocks: dict[str, Sparse]  # What a user belongs to: "network" (their contacts), "groups", "segments".


@dataclass(frozen=True)
class Segments:
    """An attribute's segments: its categories, or for a number, knots between which a user is shared."""

    count: int
    knots: Float32 | None

    @classmethod
    def from_attribute(cls, attribute: Attribute) -> Self:
        if attribute.categories is not None:
            return cls(max(len(attribute.categories), 1), None)
        known = attribute.values[~np.isnan(attribute.values)]
        places = np.linspace(0.02, 0.98, _KNOTS)
        knots = (
            np.unique(np.quantile(known, places, method="nearest")) if len(known) else np.zeros(1, np.float32)
        )
        return cls(len(knots), knots)

    def places(self, values: Float32) -> Array:
        """A whole number for one segment, and a fraction for a share of the next."""
        if self.knots is None:
            return values
        return np.where(np.isnan(values), np.nan, np.interp(values, self.knots, np.arange(self.count)))


def segment_shares(segments: tuple[Segments, ...], attributes: Float32) -> Sparse:
    """(users, every attribute's segments)"""
    firsts, places = starts_of(np.array([one.count for one in segments])), np.empty(attributes.shape)
    for column, one in enumerate(segments):
        places[:, column] = firsts[column] + one.places(attributes[:, column])
    below = np.floor(places)
    columns, shares = np.dstack([below, below + 1]), np.dstack([1 - places + below, places - below])
    used = shares > 0
    return from_rows(starts_of(used.sum(axis=(1, 2))), columns[used], shares[used], int(firsts[-1]))


@dataclass(frozen=True)
class SocialGraph:
    """Hops are rows of N, N² and N³, where N = D^-1/2 (A + I) D^-1/2 and A holds every kind of link.

    Users without history stay in the graph as bridges. Only the largest weights go on from each hop, so a
    hub costs no more than anyone else. A user's first step leaves out their own loop, so that someone who is
    not in the graph is treated just like someone who is.
    """

    scales: Float32  # D^-1/2
    steps: Sparse  # N
    group_weights: Float32  # Small groups say more than large ones.
    segments: tuple[Segments, ...]

    @classmethod
    def build(cls, evidence: Evidence, all_users: UserMatrices) -> Self:
        scales = ((row_sizes(all_users.contacts) + 1) ** -0.5).astype(np.float32)
        looped = canonical(all_users.contacts + sp.eye_array(len(all_users)))
        steps = largest(scaled_rows(scaled_columns(looped, scales), scales), _MOST_PER_STEP)
        group_weights = np.log((len(all_users) + 1) / np.maximum(column_sizes(all_users.groups), 1))
        return cls(
            scales,
            steps,
            group_weights.astype(np.float32),
            tuple(map(Segments.from_attribute, evidence.attributes)),
        )

    def blocks(self, batch: UserMatrices) -> dict[str, Sparse]:
        return {
            "network": scaled_rows(
                scaled_columns(batch.contacts, self.scales), (row_sizes(batch.contacts) + 1) ** -0.5
            ),
            "groups": self.group_block(batch),
            "segments": segment_shares(self.segments, batch.attributes),
        }

    def group_block(self, batch: UserMatrices) -> Sparse:
        return l2_normalize(scaled_columns(batch.groups, self.group_weights))

    def circles_of(self, batch: UserMatrices) -> Circles:
        blocks = self.blocks(batch)
        first = largest(blocks["network"], _MOST_NEIGHBOURS)
        second = largest_products(first, self.steps, _MOST_NEIGHBOURS)
        third = largest_products(second, self.steps, _MOST_NEIGHBOURS)
        neighbours = {
            "friends": binarize(largest(scaled_columns(batch.friends, self.scales), _MOST_NEIGHBOURS)),
            "contacts": first,
            "two hops": without_user(second, batch.user_rows),
            "three hops": without_user(third, batch.user_rows),
            "partners": largest(with_values(batch.partners, np.log1p(batch.partners.data)), _MOST_NEIGHBOURS),
        }
        return Circles(neighbours, blocks)

    def check(self) -> None:
        require(self.steps.shape == (len(self.scales),) * 2, "links")


def without_user(neighbours: Sparse, user_rows: Array) -> Sparse:
    """Each row without the one user that `user_rows` gives for it, if any."""
    return filter_cells(neighbours, neighbours.indices != user_rows[cell_rows(neighbours)])
