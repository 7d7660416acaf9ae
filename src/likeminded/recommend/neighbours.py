"""User-based scores: what a user's friends, group mates, like-minded users and peers have seen.

Peers are the users with most items in common. Like-minded users are chosen by the pair model.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self, cast

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from likeminded.core.arrays import (
    Array,
    Float32,
    Int32,
    Sparse,
    binarize,
    canonical,
    filter_cells,
    from_rows,
    l2_normalize,
    row_sizes,
    starts_of,
    with_values,
    within,
    without_noise,
)
from likeminded.core.errors import counted, require
from likeminded.core.kernels import LANES, Csr, add_beside_largest, csr, kernel, prefetch
from likeminded.core.products import largest_products
from likeminded.core.ranker import Feature
from likeminded.core.ranking import largest
from likeminded.core.threads import scratch
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import (
    CANDIDATES_EACH,
    FEWEST_USERS,
    SUPPORT,
    Component,
    Context,
    Request,
    for_each_candidate,
    user_feature,
)
from likeminded.similarity.graph import without_user
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.search import SETTINGS as SEARCH
from likeminded.similarity.search import ApproximateIndex, NeighbourSearch, SearchIndex

_FRIEND_COUNT = "friend count"
_PEERS = "peers", "close peers"
_AHEAD = 6


@dataclass(frozen=True)
class NeighbourSettings:
    peers: int = 100
    close_peers: int = 20
    rarity_power: float = 0.25
    """In the search for peers, an item counts as its popularity to the power of minus this."""

    group_mates: int = 200
    members_per_group: int = 500
    like_minded: int = 60
    pool_size: int = 2000
    """Like-minded users are sought among this many active users, so that the cost is bounded."""

    pool_probes: int = 64
    pool_candidates: int = 80
    recency: float = 0.05
    """The share of all events over which a recent view fades by a factor of e."""


SETTINGS = NeighbourSettings()


@dataclass(frozen=True)
class NeighbourPool:
    """The active users among whom like-minded ones are sought."""

    index: SearchIndex
    means: Float32  # (2, members) Their mean predicted and mean measured similarity.
    approximate_index: ApproximateIndex

    @classmethod
    def build(cls, context: Context) -> Self:
        all_users, features, model = (
            context.all_users,
            context.pair_features,
            cast(HybridScorer, context.pair_model),
        )
        active = np.random.default_rng(0).permutation(np.flatnonzero(all_users.active))
        # Those with a few events say more than those with one.
        order = np.argsort(-np.minimum(row_sizes(all_users.recent)[active], 5), kind="stable")
        index = SearchIndex.build(
            model, features, all_users.take(np.sort(active[order[: SETTINGS.pool_size]]))
        )
        search, anchors = NeighbourSearch(model, features, index), all_users.take(active[: SEARCH.anchors])
        scores = search.predicted(anchors), search.measured(anchors)
        means = np.sum(scores, axis=1) / np.float32(max(len(anchors), 1))
        centred, candidates = scores[0] - means[0], SETTINGS.pool_candidates
        return cls(index, means, ApproximateIndex.fit(centred, SETTINGS.pool_probes, candidates, 1))

    def neighbours(self, request: Request) -> Sparse:
        """Find each user's most similar users in the pool.

        Returns:
            (users, all users) positive similarities, with unsorted column indices.

        Each member's mean similarity is subtracted, or mainstream users would be everyone's neighbours.
        """
        context, approximate = request.context, self.approximate_index
        model = cast(HybridScorer, context.pair_model)
        search = NeighbourSearch(model, context.pair_features, self.index, approximate, self.means)
        ranked = search.neighbours(request.users, SETTINGS.like_minded, request.neighbourhood)
        return filter_cells(
            from_rows(ranked.starts, ranked.rows, ranked.scores, len(context.all_users)), ranked.scores > 0
        )

    def check(self) -> None:
        require(self.means.shape == (2, len(self.index)), "active users")


@dataclass(frozen=True)
class NeighbourWeights:
    """Each user's neighbours of all kinds, once each, with their share of every kind's weight.

    There are two more kinds: in `SUPPORT` every neighbour counts for 1, and in "friend count" every friend.
    """

    kinds: tuple[str, ...]
    neighbours: Sparse  # (users, all users), with unsorted column indices.
    shares: (
        Float32  # (cells of `neighbours`, kinds and padding) For each user and kind, they add up to 1 or 0.
    )
    totals: dict[str, Float32]  # What each kind's weights added up to before.

    @classmethod
    def merge(cls, kinds: Mapping[str, Sparse], shrinkage: Float32) -> Self:
        """Merge (users, all users) weights. Those with no history, whose `shrinkage` is 0, drop out."""
        require(len({weights.shape for weights in kinds.values()}) == 1, "users")
        require(kinds["friends"].shape[1] == len(shrinkage), "users")
        starts, rows, shares, totals = merge_neighbours(
            tuple(map(csr, kinds.values())), shrinkage, scratch(len(shrinkage))
        )
        shares[:, len(kinds)], shares[:, len(kinds) + 1] = 1, shares[:, list(kinds).index("friends")] > 0
        neighbours = from_rows(starts, rows, np.ones(len(rows), np.float32), len(shrinkage))
        return cls(
            (*kinds, SUPPORT, _FRIEND_COUNT), neighbours, shares, dict(zip(kinds, totals.T, strict=True))
        )

    def weights(self, kinds: Collection[str]) -> Sparse:
        """Each neighbour's shares in these kinds together, which is a stored zero for the others."""
        return with_values(
            self.neighbours, reduce(np.add, (self.shares[:, self.kinds.index(kind)] for kind in kinds))
        )

    def of_kind(self, kind: str) -> Sparse:
        weights = self.weights([kind])
        return canonical(filter_cells(weights, weights.data > 0).copy())

    def scores(self, history: Sparse, items: Sparse, kinds: Collection[str] = ()) -> dict[str, Array]:
        """The weighted mean of the neighbours' `history` at each cell of `items`, for these kinds or all."""
        users, all_users = self.neighbours.shape
        require(history.shape == (all_users, items.shape[1]) and items.shape[0] == users, "items")
        counted_in = self.weights(kinds) if kinds else self.neighbours
        sums = aggregate(csr(counted_in), self.shares, csr(history), csr(items), scratch(items.shape[1]))
        return {kind: sums[:, self.kinds.index(kind)] for kind in kinds or self.kinds}


@dataclass(frozen=True)
class UserNeighbours(Component):
    """No neighbour gives over half of a score, so an item that only one of them saw gets none."""

    NAME = "neighbours"
    FEATURES = (
        Feature("friends", "friends"),
        Feature(_FRIEND_COUNT, "friends"),
        Feature("contacts", "friends", prior=0.4),
        Feature("contacts, liked", "friends"),
        Feature("contacts, liked more", "friends"),
        Feature("contacts, lately", "friends", needs_time=True),
        Feature("two hops", "friends", prior=0.2),
        Feature("two hops, liked", "friends"),
        Feature("two hops, lately", "friends", needs_time=True),
        Feature("three hops", "friends"),
        Feature("partners", "message partners", prior=0.1),
        Feature("group mates", "groups", prior=0.1),
        Feature("like-minded", "like-minded users", prior=0.1),
        Feature("peers", "own history", contrast=True, prior=0.4),
        Feature("close peers", "own history", contrast=True),
        Feature("peers, lately", "own history", contrast=True, needs_time=True),
        user_feature("contacts with history"),
        user_feature("closeness of peers"),
        user_feature("closeness of like-minded"),
    )

    history: Sparse  # (all users, items)
    liked: Sparse  # The same, by strength.
    recent: Sparse  # The same, fading with age.
    viewers: Sparse  # (items, all users), to find peers.
    members: Sparse  # (groups, all users), to find group mates.
    pool: NeighbourPool

    @classmethod
    def build(cls, context: Context) -> Self:
        all_users, history, cells = context.all_users, context.history, context.history_cells
        profiles = context.profile_embeddings
        members = profiles.with_history(canonical(profiles.graph.group_block(all_users).T))
        return cls(
            history=history,
            liked=with_values(history, filter_cells(all_users.strengths, cells).data),
            recent=with_values(history, np.exp(-all_users.ages.data[cells] / SETTINGS.recency)),
            viewers=context.viewers,
            members=largest(members, SETTINGS.members_per_group),
            pool=NeighbourPool.build(context),
        )

    def with_pair_model(self, context: Context) -> Self:
        return replace(self, pool=NeighbourPool.build(context))

    def candidates(self, request: Request, item_filter: ItemFilter, k: int) -> Iterator[Sparse]:
        found = request.once(self._neighbours)
        for kinds in [kind for kind in found.totals if kind not in _PEERS], ["peers"]:
            yield largest_products(
                found.weights(kinds), self.history, CANDIDATES_EACH, item_filter.allowed, item_filter.excluded
            )

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        found = request.once(self._neighbours)
        seen = found.scores(self.history, candidates)
        liked = found.scores(self.liked, candidates, ("contacts", "two hops"))
        recent = found.scores(self.recent, candidates, ("contacts", "two hops", "peers"))
        contacts = found.weights(["contacts"])
        of_users = {
            "contacts with history": np.diff(starts_of(contacts.data > 0)[contacts.indptr]),
            "closeness of peers": found.totals["close peers"],
            "closeness of like-minded": found.totals["like-minded"],
        }
        return {
            **seen,
            **{f"{kind}, liked": values for kind, values in liked.items()},
            **{f"{kind}, lately": values for kind, values in recent.items()},
            "contacts, liked more": without_noise(liked["contacts"] - seen["contacts"]),
            **for_each_candidate(of_users, candidates),
        }

    def details(self, request: Request, item_row: int) -> dict[str, str]:
        user, found = request.users, request.once(self._neighbours)
        viewers = request.context.all_users.seen[:, [item_row]]

        def counts(*kinds: tuple[Sparse, str]) -> str:
            """How many of each kind watched it. A count that could be about one person is not given."""
            parts = []
            for some, noun in kinds:
                watched = int((binarize(without_user(some, request.neighbourhood.lone)) @ viewers).sum())
                how_many = f"{watched:,}" if watched >= FEWEST_USERS else "few"
                if some.nnz > FEWEST_USERS:
                    parts.append(f"{how_many} of {counted(some.nnz, noun)}")
            return "; ".join([f"{parts[0]} watched it", *parts[1:]]) if parts else ""

        contacts = [(user.contacts, "direct contact")] if user.contacts.nnz > user.friends.nnz else []
        nearby = canonical(found.of_kind("two hops") + found.of_kind("three hops")), "nearby user"
        return {
            "friends": counts((user.friends, "friend"), *contacts, nearby),
            "message partners": counts((user.partners, "message partner")),
            "groups": counts((found.of_kind("group mates"), "close group mate")),
            "like-minded users": counts((found.of_kind("like-minded"), "like-minded user")),
        }

    def fits(self, users: int, items: int) -> bool:
        shapes = {self.history.shape, self.liked.shape, self.recent.shape}
        return shapes == {(users, items)} and within(self.pool.index.user_rows, users)

    def _neighbours(self, request: Request) -> NeighbourWeights:
        neighbourhood, history = request.neighbourhood, request.last_items

        def nearest(keys: Sparse, holders: Sparse, count: int) -> Sparse:
            found = without_user(largest_products(keys, holders, count + 1), request.users.user_rows)
            found = without_user(found, neighbourhood.lone)
            return with_values(found, found.data**2)

        popularity = request.context.popularity.shares[history.indices]
        rarity = (popularity + np.float32(1e-9)) ** -SETTINGS.rarity_power  # Rare items say more about taste.
        peers = nearest(
            l2_normalize(with_values(history, (popularity > 0) * rarity)), self.viewers, SETTINGS.peers
        )
        kinds = {
            **neighbourhood.neighbours,
            "group mates": nearest(neighbourhood.blocks["groups"], self.members, SETTINGS.group_mates),
            "like-minded": without_user(self.pool.neighbours(request), neighbourhood.lone),
            "peers": peers,
            "close peers": largest(peers, SETTINGS.close_peers),
        }
        return NeighbourWeights.merge(kinds, request.context.profile_embeddings.shrinkage)


@kernel
def merge_neighbours(
    kinds: tuple[Csr, ...], shrinkage: Float32, places: Int32
) -> tuple[Int32, Int32, Float32, Float32]:
    """Merge several kinds of neighbour, so that each neighbour's history is read once for all kinds.

    Returns each user's distinct neighbours (row starts, neighbours), their (neighbours, LANES) shares of each
    kind's weight, and the (users, kinds) totals of those weights.

    Weights are multiplied by `shrinkage`. `places` has a zero for each neighbour, and is left so.
    """
    rows, most = len(kinds[0][0]) - 1, 0
    for kind in range(len(kinds)):
        most += len(kinds[kind][1])
    starts, neighbours = np.zeros(rows + 1, np.int32), np.empty(most, np.int32)
    shares, totals = np.empty((most, LANES), np.float32), np.zeros((rows, len(kinds)), np.float32)
    count, weights = 0, np.empty(most, np.float32)
    for row in range(rows):
        for kind in range(len(kinds)):
            first, last = kinds[kind][0][row], kinds[kind][0][row + 1]
            members, given = kinds[kind][1][first:last], kinds[kind][2][first:last]
            total = np.float32(0)
            for at in range(len(members)):
                member = np.uint32(members[at])
                weights[at] = given[at] * shrinkage[member]
                total += weights[at]
            for at in range(len(members)):
                member = np.uint32(members[at])
                if weights[at] > 0:
                    if not places[member]:
                        neighbours[count], shares[count], places[member] = member, 0, count + 1
                        count += 1
                    shares[places[member] - 1, kind], totals[row, kind] = weights[at] / total, total
        for at in range(starts[row], count):
            places[neighbours[at]] = 0
        starts[row + 1] = count
    return starts, neighbours[:count], shares[:count], totals


@kernel
def aggregate(merged: Csr, shares: Float32, history: Csr, items: Csr, places: Int32) -> Float32:
    """(cells of `items`, LANES): the sum over a user's neighbours of `shares` times their value for the item.

    Nobody gives over half of a sum: the largest term is cut to the total of the others, and so to 0 if it
    stands alone. Terms are never negative. A neighbour whose value in `merged` is zero is passed over.
    `places` has a zero for each item, and is left so.
    """
    (merged_starts, neighbours, counted_in), (starts, seen, values), (item_starts, listed, _) = (
        merged,
        history,
        items,
    )
    out = np.empty((len(listed), LANES), np.float32)
    for row in range(len(item_starts) - 1):
        cells = range(item_starts[row], item_starts[row + 1])
        if not len(cells):
            continue
        terms = np.zeros((len(cells), 2, LANES), np.float32)  # The largest, and the total of the others.
        for cell in cells:
            places[listed[cell]] = cell - cells.start + 1
        for link in range(merged_starts[row], merged_starts[row + 1]):
            if not counted_in[link]:
                continue
            soon = starts[neighbours[min(link + _AHEAD, len(neighbours) - 1)]]
            for line in range(0, 48, 16):
                prefetch(seen, soon + line)
                prefetch(values, soon + line)
            end = starts[neighbours[link] + 1]
            for first in range(starts[neighbours[link]], end, 63):
                hits = 0  # A bit for each, since a branch on each item could not be predicted.
                for at in range(min(63, end - first)):
                    hits |= (places[np.uint32(seen[np.uint32(first + at)])] != 0) << at
                while hits:
                    hit, hits = np.uint32(first + trailing_zeros(hits)), hits & (hits - 1)
                    place = (places[np.uint32(seen[hit])] - 1) * 2 * LANES
                    add_beside_largest(terms, place, shares, link * LANES, values[hit])
        for cell in cells:
            places[listed[cell]] = 0
            for lane in range(LANES):
                largest, others = terms[cell - cells.start, 0, lane], terms[cell - cells.start, 1, lane]
                out[cell, lane] = others + min(largest, others)
    return out
