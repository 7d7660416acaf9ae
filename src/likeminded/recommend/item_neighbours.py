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
    varies,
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
from likeminded.recommend.cooccurrence import Sequences


@dataclass(frozen=True)
class ItemNeighbourSettings:
    neighbours: int = 100
    known_cosines: int = 256
    """For each item. They are the regressions' Gram matrices."""

    unknown_cosine: float = 0.6
    """A cosine that is not known is taken as this share of the least that is."""

    reach: int = 250
    """Two items of a history count as a pair if they are at most this many places apart."""

    user_power: float = 0.25
    """A user counts as the length of their history to the power of minus this."""

    l2: float = 0.5
    l2_viewers: float = 100.0
    """A neighbour's penalty is `l2` times its viewers, plus this."""

    kept: int = 150
    """The largest weights of each item, for other items."""

    favourite: float = 0.9
    """The strength above which an item is one of a user's favourites. Their mean is about 1."""

    solver_steps: int = 12
    lately: float = 10.0
    """The steps in which a recent item's weight falls by e."""

    candidates: int = 80
    items_at_once: int = 2000


SETTINGS = ItemNeighbourSettings()
_own = partial(Feature, reason="own history", monotone=False)


@dataclass(frozen=True)
class ItemNeighbours(Component):
    NAME = "item neighbours"
    FEATURES = (
        _own("item neighbours", prior=0.6),
        _own("item neighbours, liked", prior=0.2),
        _own("item neighbours, rare"),
        _own("item neighbours, lately"),
        _own("strongest item neighbour"),
        _own("favourites"),
        _own("favourites, liked"),
        Feature("unlike dislikes", "dislikes", prior=0.15, fixed=True, scale=0.1, needs_support=False),
    )

    weights: Sparse  # (items, items): how much having the row's item speaks for the column's.
    favourites: Sparse  # The same among each user's favourites. Empty where all items are liked alike.

    @classmethod
    def build(cls, context: Context) -> Self:
        steps, strengths = context.all_users.steps, context.all_users.strengths.data
        favourites = filter_cells(steps, (strengths > SETTINGS.favourite) & varies(strengths))
        return cls(
            item_weights(steps, context.sequences), item_weights(favourites, Sequences.build(favourites))
        )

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
            shares = request.context.popularity.shares[history.indices]
            rarity = np.where(shares > 0, shares, np.inf) ** -0.5

            def unit(weights: Array) -> Float32:
                return np.asarray(l2_normalize(with_values(history, weights)).data)

            ones, liked = np.ones(history.nnz, np.float32), unit(history.data)
            ways = {"": unit(ones), ", liked": liked, ", rare": unit(rarity)}
            if request.users.is_dated:
                ways[", lately"] = request.lately(SETTINGS.lately)
            strongest, others = products_at(history, [*ways.values(), ones], self.weights, candidates)
            values = {f"item neighbours{way}": strongest[at] + others[at] for at, way in enumerate(ways)}
            values |= {"strongest item neighbour": strongest[-1], SUPPORT: strongest[-1] > 0}
            if self.favourites.nnz:
                weights = [unit(history.data > SETTINGS.favourite), liked]
                sums = products_at(history, weights, self.favourites, candidates).sum(axis=0)
                values["favourites"], values["favourites, liked"] = sums
        if request.users.disliked.nnz:
            dislikes = l2_normalize(request.dislikes)
            strongest, others = products_at(dislikes, [dislikes.data], self.weights, candidates)
            values["unlike dislikes"] = -np.maximum(strongest[0] + others[0], 0)
        return values

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        details = {}
        if count := request.users.history.nnz:
            items = f"their {counted(count, 'item')}"
            titles = strongest_titles(request, request.last_items, self.weights, item_row)
            suits = f"often watched with {titles}" if titles else f"it suits the taste of {items}"
            details["own history"] = (
                suits if parts.get("own history", 0) > 0 else f"seldom watched with {items}"
            )
        if titles := strongest_titles(request, request.dislikes, self.weights, item_row):
            details["dislikes"] = f"it is like {titles}, which they disliked"
        return details

    def fits(self, users: int, items: int) -> bool:
        return {self.weights.shape, self.favourites.shape} == {(items, items)}


def item_weights(history: Sparse, sequences: Sequences) -> Sparse:
    """(items, items): in each column, the item's regression on its neighbours, cut to each row's largest."""
    by_user = np.maximum(row_sizes(history), 1.0) ** -SETTINGS.user_power
    by_user /= (by_user @ row_sizes(history) or 1) / max(history.nnz, 1)
    viewers = np.maximum(binarize(history).T @ by_user, 1e-6).astype(np.float32)
    by_offset, scales = np.arange(-SETTINGS.reach, SETTINGS.reach + 1) != 0, viewers**-0.5
    cosines = scaled_rows(sequences.counts(by_offset, by_user, scales, SETTINGS.known_cosines), scales)
    weights = local_ridge(cosines, largest(cosines, SETTINGS.neighbours), viewers)
    weights = canonical(scaled_rows(scaled_columns(weights, scales), 1 / scales).T)
    return filter_cells(weights, among_largest(with_values(weights, np.abs(weights.data)), SETTINGS.kept))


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
    """`local_ridge`, by conjugate gradients. `places` has a zero for each item, and is left so."""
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
