"""Item-based scores over the whole catalogue: each item's nearest by audience, and its regression on those.

That is EASE (Steck 2019) with each regression cut down to an item's neighbours, so its cost is linear.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Float32,
    Int32,
    Sparse,
    binarize,
    canonical,
    filter_cells,
    l1_normalize,
    l2_normalize,
    row_sizes,
    scaled_columns,
    scaled_rows,
    take_rows,
    with_values,
)
from likeminded.core.errors import counted
from likeminded.core.kernels import Csr, csr, reordering_kernel
from likeminded.core.products import products_at
from likeminded.core.ranker import Feature
from likeminded.core.ranking import among_largest, largest
from likeminded.core.threads import scratch, spans, spread
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import (
    SUPPORT,
    Component,
    Context,
    Request,
    best_products,
    strongest_titles,
)


@dataclass(frozen=True)
class ItemNeighbourSettings:
    neighbours: int = 100
    known_cosines: int = 256
    """For each item. They are the regressions' Gram matrices."""

    unknown_cosine: float = 0.6
    """A cosine that is not known is taken as this share of the least that is."""

    reach: int = 250
    """Two items of a history count as a pair if they are at most this many places apart."""

    user_power: float = 0.5
    """A user counts as the length of their history to the power of minus this."""

    l2: float = 1.0
    l2_viewers: float = 30.0
    """A neighbour's penalty is `l2` times its viewers, plus this."""

    kept: int = 150
    """The largest weights of each item, for other items."""

    solver_steps: int = 12
    lately: float = 10.0
    """The steps in which a recent item's weight falls by e."""

    candidates: int = 80
    items_at_once: int = 2000


SETTINGS = ItemNeighbourSettings()
_own = partial(Feature, reason="own history", contrast=True)


@dataclass(frozen=True)
class ItemNeighbours(Component):
    NAME = "item neighbours"
    FEATURES = (
        _own("item ridge", prior=0.6),
        _own("item ridge, liked", prior=0.2),
        _own("item ridge, lately"),
        _own("item ridge, strongest"),
        _own("item cosine", prior=0.2),
        _own("item cosine, liked"),
        _own("item cosine, lately"),
        _own("item cosine, strongest"),
        _own("item cosine, rare"),
        Feature("unlike dislikes", "dislikes", prior=0.3, needs_support=False),
    )

    cosines: Sparse  # (items, items): each row's nearest.
    weights: Sparse  # (items, items): how much having the row's item speaks for the column's.

    @classmethod
    def build(cls, context: Context) -> Self:
        history = context.all_users.history
        by_user = np.maximum(row_sizes(history), 1) ** -SETTINGS.user_power
        by_user /= (by_user @ row_sizes(history) or 1) / max(history.nnz, 1)
        viewers = np.maximum(history.T @ by_user, 1e-6).astype(np.float32)
        by_offset = np.arange(-SETTINGS.reach, SETTINGS.reach + 1) != 0
        gram = context.sequences.counts(by_offset, by_user, viewers**-0.5, SETTINGS.known_cosines)
        gram = scaled_rows(gram, viewers**-0.5)
        cosines = largest(gram, SETTINGS.neighbours)
        weights = scaled_rows(
            scaled_columns(local_ridge(gram, cosines, viewers), viewers**-0.5), viewers**0.5
        )
        weights = canonical(weights.T)
        sizes = with_values(weights, np.abs(weights.data))
        return cls(cosines, filter_cells(weights, among_largest(sizes, SETTINGS.kept)))

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Sparse]:
        if (history := request.last_items).nnz:
            weights = l1_normalize(with_values(history, 1 + history.data)).data + request.lately(
                SETTINGS.lately
            )
            count = SETTINGS.candidates // (1 + request.in_visit)
            yield best_products(with_values(history, weights), self.weights, item_filter, count)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        values: dict[str, Array] = {}
        if (history := request.last_items).nnz:
            rarity = (request.context.popularity.shares[history.indices] + np.float32(1e-9)) ** -0.5
            ways = {"": l2_normalize(binarize(history)).data, ", liked": l2_normalize(history).data}
            ways[", rare"] = l2_normalize(with_values(history, rarity * (rarity < 1e4))).data
            if request.context.all_users.is_dated:
                ways[", lately"] = request.lately(SETTINGS.lately)
            ways["one"] = np.ones(history.nnz, np.float32)
            for name, table in ("item ridge", self.weights), ("item cosine", self.cosines):
                strongest, others = products_at(history, list(ways.values()), table, candidates)
                values |= {name + way: sums for way, sums in zip(ways, strongest + others, strict=True)}
                values[f"{name}, strongest"] = strongest[-1]
            values[SUPPORT] = (values.pop("item ridgeone") != 0) | (values.pop("item cosineone") != 0)
            del values["item ridge, rare"]
        if (dislikes := l2_normalize(request.dislikes)).nnz:
            values["unlike dislikes"] = -products_at(dislikes, [dislikes.data], self.cosines, candidates).sum(
                (0, 1)
            )
        return values

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        details = {}
        if count := request.users.history.nnz:
            titles = strongest_titles(request, request.last_items, self.weights, item_row)
            titles = titles or strongest_titles(request, request.last_items, self.cosines, item_row)
            details["own history"] = f"users with the same {counted(count, 'item')} seldom watch it"
            if parts.get("own history", 0) > 0:
                near = (
                    f"often watched with {titles}"
                    if titles
                    else f"it suits the taste of their {counted(count, 'item')}"
                )
                details["own history"] = near
        if titles := strongest_titles(request, request.dislikes, self.cosines, item_row):
            details["dislikes"] = f"it is like {titles}, which they disliked"
        return details

    def fits(self, users: int, items: int) -> bool:
        return self.cosines.shape == self.weights.shape == (items, items)


def local_ridge(gram: Sparse, cosines: Sparse, viewers: Float32) -> Sparse:
    """For each row of `cosines`, the weights w on its columns N that solve (G[N, N] + λ) w = G[N, row].

    `gram` holds the largest cosines of each row of G, whose diagonal is 1.
    """
    least = np.minimum.reduceat(np.append(gram.data, np.float32(0)), gram.indptr[:-1])
    unknown = least * (row_sizes(gram) == SETTINGS.known_cosines) * np.float32(SETTINGS.unknown_cosine)
    diagonal = (1 + SETTINGS.l2 + SETTINGS.l2_viewers / viewers).astype(np.float32)

    def solve(span: slice) -> Float32:
        rows = csr(take_rows(cosines, np.arange(span.start, span.stop)))
        return solve_rows(csr(gram), unknown, diagonal, rows, SETTINGS.solver_steps, scratch(len(viewers)))

    return with_values(cosines, np.concatenate(spread(solve, spans(len(viewers), SETTINGS.items_at_once))))


@reordering_kernel
def solve_rows(
    gram: Csr, unknown: Float32, diagonal: Float32, rows: Csr, steps: int, places: Int32
) -> Float32:
    """The cells of `local_ridge`, by conjugate gradients. `places` has a zero for each item, and is left so."""
    (starts, columns, values), (row_starts, members, targets) = gram, rows
    out = np.zeros(len(members), np.float32)
    for row in range(len(row_starts) - 1):
        span = slice(row_starts[row], row_starts[row + 1])
        near, weights, residual = members[span], out[span], targets[span].copy()
        size = len(near)
        known, system = np.zeros((size, size + 1), np.float32), np.empty((size, size), np.float32)
        floors, inverse = unknown[near], 1 / diagonal[near]
        for a in range(size):
            places[near[a]] = a + 1
        for a in range(size):  # The first column takes the cosines of all other items.
            for cell in range(starts[near[a]], starts[near[a] + 1]):
                known[a, np.uint32(places[np.uint32(columns[np.uint32(cell)])])] = values[np.uint32(cell)]
        for a in range(size):
            places[near[a]] = 0
            for b in range(size):
                cosine = max(known[a, b + 1], known[b, a + 1])
                system[a, b] = cosine if cosine > 0 else min(floors[a], floors[b])
            system[a, a] = diagonal[near[a]]
        direction, image, last = np.zeros(size, np.float32), np.empty(size, np.float32), np.float32(1)
        for _ in range(steps):
            error = curvature = np.float32(0)
            for a in range(size):
                error += residual[a] * residual[a] * inverse[a]
            for a in range(size):
                direction[a] = residual[a] * inverse[a] + error / last * direction[a]
            for a in range(size):
                total = np.float32(0)
                for b in range(size):
                    total += system[a, b] * direction[b]
                image[a] = total
                curvature += total * direction[a]
            if error < 1e-12 or curvature <= 0:  # With guessed cosines, the system need not be definite.
                break
            for a in range(size):
                weights[a] += error / curvature * direction[a]
                residual[a] -= error / curvature * image[a]
            last = error
    return out
