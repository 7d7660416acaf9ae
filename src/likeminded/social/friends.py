"""Friend suggestions: candidates, link features, and training the ranker on hidden links."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.core import progress
from likeminded.core.arrays import (
    NOBODY,
    Array,
    Float32,
    Int32,
    Sparse,
    binarize,
    canonical,
    cell_rows,
    column_sizes,
    filter_cells,
    indicator,
    l1_normalize,
    l2_normalize,
    row_sizes,
    scaled_columns,
    take_rows,
    union,
    with_values,
    within,
)
from likeminded.core.errors import require
from likeminded.core.products import largest_products, paired_dots, values_at
from likeminded.core.ranker import Feature, Ranker, RankerSettings, TrainingLists
from likeminded.core.ranking import Ranked, largest
from likeminded.core.threads import spans, spread
from likeminded.data.evidence import Attribute, Evidence
from likeminded.data.fold import Fold, LinkFolds
from likeminded.data.periods import Periods
from likeminded.data.query import ItemFilter
from likeminded.data.user_matrices import UserMatrices
from likeminded.recommend.component import item_viewers
from likeminded.similarity.embeddings import lone_sources, shrinkage_of
from likeminded.similarity.graph import Circles, SocialGraph, segment_shares, without_user
from likeminded.similarity.profiles import Profiler

# SECTION: Where to look for a user's next friends. It follows from the evidence, with no training.


_MOST_PER_KEY = 300


@dataclass(frozen=True)
class InvertedIndex:
    graph: SocialGraph
    holders: dict[str, Sparse]  # (keys, users): some of those who have each item, group and segment.
    rarity: Float32  # (items,) Rare items say more than common ones.
    in_degree: Float32  # (users,) How many have each as a friend or followee.
    order: Int32  # All users, most admired first.

    @classmethod
    def build(
        cls,
        evidence: Evidence,
        all_users: UserMatrices,
        graph: SocialGraph | None = None,
        viewers: Sparse | None = None,
    ) -> Self:
        """The last two save work, and room in the file, where the model has them already."""
        graph = graph or SocialGraph.build(evidence, all_users)
        viewers = item_viewers(all_users) if viewers is None else viewers
        in_degree = column_sizes(all_users.friends).astype(np.float32)
        sociable = np.log2(in_degree + 2)
        members = {
            "groups": all_users.groups,
            "segments": segment_shares(graph.segments, all_users.attributes),
        }
        holders = {
            name: largest(scaled_columns(canonical(m.T), sociable), _MOST_PER_KEY)
            for name, m in members.items()
        }
        rarity = np.log((len(all_users) + 1) / np.maximum(column_sizes(all_users.seen), 1))
        order = np.argsort(-in_degree, kind="stable").astype(np.int32)
        return cls(graph, {"items": viewers, **holders}, rarity.astype(np.float32), in_degree, order)

    def check(self) -> None:
        count = len(self.in_degree)
        require(within(self.order, count) and len(self.graph.scales) == count, "users")
        require({holders.shape[1] for holders in self.holders.values()} == {count}, "users")


# SECTION: Candidates for friendship, and what ties each to the user. Training and answering both read them here.


_MOST_CONTACTS = 1000
_MOST_ITEMS = 200
_MOST_GROUPS = 50
_CANDIDATES = {"contacts": 30, "two hops": 80, "three hops": 40, "items": 30, "groups": 30, "segments": 15}
_MATES = 100


@dataclass(frozen=True)
class LinkFeatures:
    """Some users, a row each, and those near them by each kind of tie."""

    index: InvertedIndex
    evidence: Evidence
    all_users: UserMatrices
    profiler: Profiler
    batch: UserMatrices
    circles: Circles
    items: Sparse  # Their rarest.
    mates: dict[str, Sparse]  # By the directory's kinds of key.

    @classmethod
    def find(
        cls,
        index: InvertedIndex,
        evidence: Evidence,
        all_users: UserMatrices,
        profiler: Profiler,
        batch: UserMatrices,
    ) -> Self:
        circles = index.graph.circles_of(batch)
        items = _rarest(batch.seen, index)
        keys = {"items": items, "groups": largest(circles.blocks["groups"], _MOST_GROUPS)}
        keys["segments"] = circles.blocks["segments"]
        mates = {
            name: without_user(largest_products(keys[name], holders, _MATES), batch.user_rows)
            for name, holders in index.holders.items()
        }
        return cls(index, evidence, all_users, profiler, batch, circles, items, mates)

    def candidates(self, popular: int) -> Sparse:
        """Never oneself or a friend. The `popular` most admired of all others keep every list full."""
        batch, inside = self.batch, np.flatnonzero(self.batch.user_rows != NOBODY)
        barred = canonical(batch.friends + indicator(inside, batch.user_rows[inside], batch.friends.shape))
        allowed, neighbourhood = (
            ItemFilter(np.ones(len(self.all_users), bool), barred),
            self.circles.neighbours | self.mates,
        )
        found = (largest(allowed.keep(neighbourhood[name]), count) for name, count in _CANDIDATES.items())
        return union([*found, allowed.first(self.index.order, popular)])

    def features(self, cells: Sparse) -> dict[str, Float32]:
        """For each stored cell of (users, all users)."""
        batch, all_users, index, neighbours = self.batch, self.all_users, self.index, self.circles.neighbours
        rows, scales = cell_rows(cells), index.graph.scales
        distinct = np.unique(cells.indices)
        places = np.searchsorted(distinct, cells.indices).astype(np.int32)

        def linked(weights: Sparse) -> Float32:
            return paired_dots(weights, all_users.contacts, rows, cells.indices)

        def cosines(own: Sparse, theirs: Sparse) -> Float32:
            return paired_dots(own, theirs, rows, places)

        contacts = largest(scaled_columns(batch.contacts, scales), _MOST_CONTACTS)
        common, theirs = linked(binarize(contacts)), scales[cells.indices]
        own = (row_sizes(batch.contacts)[rows] + 1) ** -0.5
        their_items = _rarest(take_rows(all_users.seen, distinct), index)
        circle = without_user(
            neighbours["contacts"], lone_sources(batch.contacts, shrinkage_of(all_users.seen))
        )
        circle_items = l2_normalize(largest_products(circle, all_users.seen, _MOST_ITEMS))
        circle_items = _rarest(circle_items, index)
        their_tags = self.profiler.units(binarize(their_items))
        their_groups = l2_normalize(
            scaled_columns(take_rows(all_users.groups, distinct), index.graph.group_weights)
        )
        signals: dict[str, Array] = {
            "common contacts": common,
            "Adamic-Adar": linked(with_values(contacts, 1 / np.log(contacts.data**-2 + 1))),
            "resource allocation": linked(with_values(contacts, contacts.data**2)),
            "contacts' cosine": common * own * theirs,
            "three hops": linked(neighbours["two hops"]) * theirs,
            "four hops": linked(neighbours["three hops"]) * theirs,
            "linked to like-minded users": linked(l1_normalize(self.mates["items"])),
            "linked to group mates": linked(l1_normalize(self.mates["groups"])),
            "already a contact": values_at(batch.contacts, cells),
            "messages": values_at(batch.partners, cells),
            "groups": cosines(self.circles.blocks["groups"], their_groups),
            "items": cosines(self.items, their_items),
            "tags": cosines(self.profiler.units(binarize(self.items)), their_tags),
            "circle's items": cosines(circle_items, their_items),
            "in-degree": index.in_degree[cells.indices],
            "their friends": row_sizes(all_users.friends)[cells.indices],
            "their history": row_sizes(all_users.seen)[cells.indices],
            "their recent items": row_sizes(all_users.recent)[cells.indices],
            "own friends": row_sizes(batch.friends)[rows],
            "own history": row_sizes(batch.seen)[rows],
        }
        same = np.zeros(len(rows))
        for column, attribute in enumerate(self.evidence.attributes):
            gaps = np.abs(batch.attributes[rows, column] - all_users.attributes[cells.indices, column])
            distances = gaps if attribute.categories is None else np.sign(gaps)
            signals[_likeness(attribute)] = np.nan_to_num(-distances, nan=1)  # Unknown is a value of its own.
            same += gaps == 0
        signals["attributes in common"] = same
        return {name: values.astype(np.float32) for name, values in signals.items()}


def _likeness(attribute: Attribute) -> str:
    return f"likeness in {attribute.name}"


def _rarest(seen: Sparse, index: InvertedIndex) -> Sparse:
    return l2_normalize(largest(scaled_columns(seen, index.rarity), _MOST_ITEMS))


def friend_features(evidence: Evidence) -> list[Feature]:
    """The linear start is fixed: about the sum of log(1 + weight * value), over the features with a weight."""
    weights = {
        "common contacts": 0,
        "Adamic-Adar": 0.7,
        "resource allocation": 0,
        "contacts' cosine": 0,
        "three hops": 30,
        "four hops": 0,
        "linked to like-minded users": 0,
        "linked to group mates": 0,
        "already a contact": 1,
        "messages": 0.2,
        "groups": 2,
        "items": 2,
        "tags": 0.5,
        "circle's items": 0,
        "attributes in common": 0.1,
    }
    # Whether people seek the popular, or the same or another gender or age, differs by platform.
    either_way = {
        "in-degree": 0.001,
        **dict.fromkeys(
            ("their friends", "their history", "their recent items", "own friends", "own history"), 0
        ),
        **dict.fromkeys(map(_likeness, evidence.attributes), 0),
    }
    return [
        Feature(name, monotone=name in weights, fixed=True, prior=float(weight > 0), scale=4 / (weight or 4))
        for name, weight in (weights | either_way).items()
    ]


def suggest_friends(links: LinkFeatures, ranker: Ranker, k: int) -> Ranked:
    # The same candidates for any k up to 100, so that a shorter list is the start of a longer one.
    candidates = links.candidates(max(k, 100))
    return ranker.top_k(candidates, links.features(candidates), k)


RANKER = RankerSettings(
    trees={
        "lambdarank_truncation_level": 15,
        "num_iterations": 80,
        "num_leaves": 16,
        "learning_rate": 0.08,
        "min_data_in_leaf": 100,
        "feature_fraction": 0.5,
        "max_bin": 63,
    },
    history_feature="own friends",
    fewest_lists_for_trees=100,
)
_POPULAR_IN_TRAINING = 30
_NEGATIVES_KEPT = 0.25
_USERS_AT_ONCE = 256


def fit_friend_ranker(evidence: Evidence, periods: Periods, profile: str, seed: int, threads: int) -> Ranker:
    """Learn whom users befriend, in folds with some links hidden."""
    rng = np.random.default_rng(seed)
    progress.report("Learning friendships", 0, 1)
    lists = [
        part for fold in LinkFolds().split(evidence, periods, rng) for part in _lists(fold, profile, rng)
    ]
    progress.report("Learning friendships", 1, 1)
    return Ranker.fit(lists, friend_features(evidence), RANKER, seed, threads)


def _lists(fold: Fold, profile: str, rng: np.random.Generator) -> list[TrainingLists]:
    """The labelled candidates of a fold's targets, with a sample of the negatives."""
    evidence, (truth, known) = fold.training_evidence(), fold.truth()
    all_users = UserMatrices.build(evidence, fold.periods)
    index, profiler = (
        InvertedIndex.build(evidence, all_users),
        Profiler.build(evidence, profile, all_users.recent),
    )

    def labelled(job: tuple[slice, np.random.Generator]) -> TrainingLists:
        span, rng = job
        links = LinkFeatures.find(index, evidence, all_users, profiler, all_users.take(fold.user_rows[span]))
        candidates, wanted = links.candidates(_POPULAR_IN_TRAINING), truth[span]
        drawn = (values_at(known[span], candidates) == 0) & (rng.random(candidates.nnz) < _NEGATIVES_KEPT)
        sample = filter_cells(candidates, drawn | (values_at(wanted, candidates) > 0))
        return TrainingLists.label(sample, wanted, links.features)

    jobs = spans(len(fold.user_rows), _USERS_AT_ONCE)
    return spread(labelled, zip(jobs, rng.spawn(len(jobs)), strict=True))
