"""User-based scores: what a user's friends, group mates and like-minded users have seen."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self, cast

import numpy as np

from likeminded.core.arrays import (
    Array,
    Float32,
    Int32,
    Sparse,
    binarize,
    canonical,
    cell_rows,
    filter_cells,
    from_rows,
    row_sizes,
    starts_of,
    with_values,
    within,
    without_noise,
)
from likeminded.core.errors import counted, require
from likeminded.core.kernels import LANES, Csr, csr, kernel
from likeminded.core.products import largest_products, products_at
from likeminded.core.ranker import Feature
from likeminded.core.ranking import largest
from likeminded.core.threads import scratch
from likeminded.data.query import ItemFilter
from likeminded.data.user_matrices import Basis
from likeminded.recommend.component import (
    SUPPORT,
    Component,
    Context,
    Request,
    best_products,
    for_each_candidate,
    user_feature,
)
from likeminded.recommend.cooccurrence import FEWEST_USERS
from likeminded.similarity.graph import without_user
from likeminded.similarity.hybrid import HybridScorer
from likeminded.similarity.search import SETTINGS as SEARCH
from likeminded.similarity.search import ApproximateIndex, NeighbourSearch, SearchIndex

_FRIEND_COUNT = "friend count"


@dataclass(frozen=True)
class NeighbourSettings:
    candidates: int = 20
    cold_candidates: int = 100
    circle_items: int = 100
    """So many of the items that a cold user's neighbours like most stand in for a history."""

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
    shares: Float32  # (cells of `neighbours`, LANES) For each user and kind, they add up to 1 or 0.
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
        kinds, counted_in = kinds or self.kinds, self.weights(kinds) if kinds else self.neighbours
        largest, others = products_at(
            counted_in, [self.shares[:, self.kinds.index(k)] for k in kinds], history, items
        )
        return dict(zip(kinds, others + np.minimum(largest, others), strict=True))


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
        Feature("contacts, lately", "friends"),
        Feature("two hops", "friends", prior=0.2),
        Feature("two hops, liked", "friends"),
        Feature("two hops, lately", "friends"),
        Feature("three hops", "friends"),
        Feature("partners", "message partners", prior=0.1),
        Feature("group mates", "groups", prior=0.1),
        Feature("like-minded", "like-minded users", prior=0.1),
        user_feature("contacts with history"),
        user_feature("closeness of like-minded"),
    )

    history: Sparse  # (all users, items)
    liked: Sparse  # The same, by strength.
    recent: Sparse  # The same, fading with age.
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
            members=largest(members, SETTINGS.members_per_group),
            pool=NeighbourPool.build(context),
        )

    def with_pair_model(self, context: Context) -> Self:
        return replace(self, pool=NeighbourPool.build(context))

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Sparse]:
        if (found := request.once(self._neighbours)).neighbours.nnz:
            count = SETTINGS.cold_candidates if request.is_cold else SETTINGS.candidates
            yield best_products(found.weights(found.totals), self.history, item_filter, count)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        if not (found := request.once(self._neighbours)).neighbours.nnz:
            return {}
        seen, near = found.scores(self.history, candidates), ("contacts", "two hops")
        liked = found.scores(self.liked, candidates, near)
        recent = found.scores(self.recent, candidates, near) if request.users.is_dated else {}
        contacts = found.weights(["contacts"])
        of_users = {
            "contacts with history": np.diff(starts_of(contacts.data > 0)[contacts.indptr]),
            "closeness of like-minded": found.totals["like-minded"],
        }
        return {
            **seen,
            SUPPORT: seen[SUPPORT] >= FEWEST_USERS,
            **{f"{kind}, liked": values for kind, values in liked.items()},
            **{f"{kind}, lately": values for kind, values in recent.items()},
            "contacts, liked more": without_noise(liked["contacts"] - seen["contacts"]),
            **for_each_candidate(of_users, candidates),
        }

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        user, found = request.users, request.once(self._neighbours)
        viewers = request.context.all_users.history[:, [item_row]]

        def counts(*kinds: tuple[Sparse, str]) -> str:
            """How many of each kind watched it. A count that could be about one person is not given."""
            phrases = []
            for some, noun in kinds:
                watched = int((binarize(without_user(some, request.neighbourhood.lone)) @ viewers).sum())
                how_many = f"{watched:,}" if watched >= FEWEST_USERS else "few"
                if some.nnz > FEWEST_USERS:
                    phrases.append(f"{how_many} of {counted(some.nnz, noun)}")
            return "; ".join([f"{phrases[0]} watched it", *phrases[1:]]) if phrases else ""

        contacts = [(user.contacts, "direct contact")] if user.contacts.nnz > user.friends.nnz else []
        nearby = found.of_kind("two hops"), "nearby user"
        return {
            "friends": counts((user.friends, "friend"), *contacts, nearby),
            "message partners": counts((user.partners, "message partner")),
            "groups": counts((found.of_kind("group mates"), "close group mate")),
            "like-minded users": counts((found.of_kind("like-minded"), "like-minded user")),
        }

    def fits(self, users: int, items: int) -> bool:
        shapes = {self.history.shape, self.liked.shape, self.recent.shape}
        return shapes == {(users, items)} and within(self.pool.index.user_rows, users)

    def circles(self, request: Request) -> list[Sparse]:
        """(users, items): the items most liked by each user's contacts, and by their other neighbours."""
        found = request.once(self._neighbours)
        kinds = ["contacts"], ["group mates", "like-minded", "partners", "two hops"]
        return [largest_products(found.weights(some), self.liked, SETTINGS.circle_items) for some in kinds]

    def _neighbours(self, request: Request) -> NeighbourWeights:
        users, neighbourhood = request.users, request.neighbourhood
        mates = largest_products(neighbourhood.blocks["groups"], self.members, SETTINGS.group_mates + 1)
        mates = without_user(with_values(mates, mates.data**2), users.user_rows)
        kinds = neighbourhood.neighbours | {"group mates": without_user(mates, neighbourhood.lone)}
        if request.is_cold:  # With nothing known of a user, nobody is more like them than anyone else.
            alike = without_user(self.pool.neighbours(request), neighbourhood.lone)
            kinds["like-minded"] = filter_cells(alike, users.basis[cell_rows(alike)] < Basis.NONE)
        else:  # Beside a user's own history, these two add nothing.
            kinds["three hops"] = kinds["like-minded"] = filter_cells(mates, np.zeros(mates.nnz, bool))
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
