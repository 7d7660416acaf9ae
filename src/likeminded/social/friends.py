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
    scaled_rows,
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
from likeminded.recommend.context import LONGEST_HISTORY, last_cells
from likeminded.similarity.embeddings import lone_sources, shrinkage_of
from likeminded.similarity.graph import SocialGraph, segment_shares, without_user
from likeminded.similarity.profiles import Profiler


@dataclass(frozen=True)
class FriendSettings:
    most_per_key: int = 300
    """The inverted index keeps this many members of each group and segment, the most popular first."""

    most_viewers: int = 500
    """And this many viewers of each item: those who saw least else."""

    # Of a user's own, only the rarest count, so that a hub or a bot costs no more than anyone else.
    most_contacts: int = 1000
    most_items: int = 200
    most_groups: int = 50
    most_mates: int = 100
    """The users who share most items with a user, and likewise most groups and most segments."""

    popular_in_training: int = 30
    negatives_kept: float = 0.25
    users_at_once: int = 256


SETTINGS = FriendSettings()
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
_CANDIDATES = {"contacts": 30, "two hops": 80, "three hops": 40, "items": 30, "groups": 30, "segments": 15}
"""How many each kind of neighbour offers."""

_MONOTONE = {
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
"""Each feature's weight in the linear start. More of these never counts against a candidate."""

_SIZES = ("their friends", "their history", "their recent items", "own friends", "own history")


@dataclass(frozen=True)
class InvertedIndex:
    """Where to look for a user's next friends. It follows from the evidence, with no training."""

    graph: SocialGraph
    postings: dict[str, Sparse]  # (keys, users): some of those who have each item, group and segment.
    rarity: Float32  # (items,) Rare items say more than common ones.
    in_degree: Float32  # (users,) How many have each as a friend or followee.
    order: Int32  # All users, by falling in-degree.

    @classmethod
    def build(
        cls,
        evidence: Evidence,
        all_users: UserMatrices,
        graph: SocialGraph | None = None,
    ) -> Self:
        """Index all users. `graph` saves work, and room in the file, if the model has it."""
        graph = graph or SocialGraph.build(evidence, all_users)
        history = filter_cells(all_users.history, last_cells(all_users, LONGEST_HISTORY))
        by_focus = scaled_rows(history, np.maximum(row_sizes(history), 1) ** -0.5)
        viewers = largest(canonical(by_focus.T), SETTINGS.most_viewers)
        in_degree = column_sizes(all_users.friends).astype(np.float32)
        popularity, postings = np.log2(in_degree + 2), {"items": viewers}
        segments = segment_shares(graph.segments, all_users.attributes)
        for name, members in ("groups", all_users.groups), ("segments", segments):
            postings[name] = largest(scaled_columns(canonical(members.T), popularity), SETTINGS.most_per_key)
        rarity = np.log((len(all_users) + 1) / np.maximum(column_sizes(all_users.history), 1))
        order = np.argsort(-in_degree, kind="stable").astype(np.int32)
        return cls(graph, postings, rarity.astype(np.float32), in_degree, order)

    def check(self) -> None:
        count = len(self.in_degree)
        require(within(self.order, count) and len(self.graph.scales) == count, "users")
        require({postings.shape[1] for postings in self.postings.values()} == {count}, "users")


@dataclass(frozen=True)
class LinkFeatures:
    """A batch of users, their candidates for friendship, and the features of each such link.

    Training and answering both come through here.
    """

    index: InvertedIndex
    evidence: Evidence
    all_users: UserMatrices
    profiler: Profiler
    batch: UserMatrices
    groups: Sparse  # See `SocialGraph.group_block`.
    items: Sparse  # Their rarest.
    neighbours: dict[str, Sparse]  # The graph's kinds, and those who share "items", "groups" and "segments".

    @classmethod
    def find(
        cls,
        index: InvertedIndex,
        evidence: Evidence,
        all_users: UserMatrices,
        profiler: Profiler,
        batch: UserMatrices,
    ) -> Self:
        """Find the batch's neighbours of every kind."""
        blocks, items = index.graph.blocks(batch), _rarest(batch.history, index)
        neighbours = index.graph.neighbours(batch, blocks["network"])
        keys = blocks | {"items": items, "groups": largest(blocks["groups"], SETTINGS.most_groups)}
        for name, postings in index.postings.items():
            mates = largest_products(keys[name], postings, SETTINGS.most_mates)
            neighbours[name] = without_user(mates, batch.user_rows)
        return cls(index, evidence, all_users, profiler, batch, blocks["groups"], items, neighbours)

    def candidates(self, popular: int) -> Sparse:
        """(batch, all users): the nearest of each kind, and the `popular` others of highest in-degree.

        Those keep every list full. A candidate is never the user or a present friend.
        """
        batch, inside = self.batch, np.flatnonzero(self.batch.user_rows != NOBODY)
        barred = canonical(batch.friends + indicator(inside, batch.user_rows[inside], batch.friends.shape))
        allowed = ItemFilter(np.ones(len(self.all_users), bool), barred)
        found = (largest(allowed.keep(self.neighbours[name]), count) for name, count in _CANDIDATES.items())
        return union([*found, allowed.first(self.index.order, popular)])

    def features(self, cells: Sparse) -> dict[str, Float32]:
        """Every feature of each stored cell of a (batch, all users) matrix."""
        batch, all_users, index, neighbours = self.batch, self.all_users, self.index, self.neighbours
        rows, scales = cell_rows(cells), index.graph.scales
        distinct = np.unique(cells.indices)
        places = np.searchsorted(distinct, cells.indices).astype(np.int32)

        def linked(weights: Sparse) -> Float32:
            return paired_dots(weights, all_users.contacts, rows, cells.indices)

        def cosines(own: Sparse, theirs: Sparse) -> Float32:
            return paired_dots(own, theirs, rows, places)

        contacts = largest(scaled_columns(batch.contacts, scales), SETTINGS.most_contacts)
        common, theirs = linked(binarize(contacts)), scales[cells.indices]
        own = (row_sizes(batch.contacts)[rows] + 1) ** -0.5
        their_items = _rarest(take_rows(all_users.history, distinct), index)
        lone = lone_sources(batch.contacts, shrinkage_of(all_users.history))
        others = without_user(neighbours["contacts"], lone)
        contacts_items = largest_products(others, all_users.history, SETTINGS.most_items)
        their_tags = self.profiler.units(binarize(their_items))
        their_groups = scaled_columns(take_rows(all_users.groups, distinct), index.graph.group_weights)
        values: dict[str, Array] = {
            "common contacts": common,
            "Adamic-Adar": linked(with_values(contacts, 1 / np.log(contacts.data**-2 + 1))),
            "resource allocation": linked(with_values(contacts, contacts.data**2)),
            "contacts' cosine": common * own * theirs,
            "three hops": linked(neighbours["two hops"]) * theirs,
            "four hops": linked(neighbours["three hops"]) * theirs,
            "linked to like-minded users": linked(l1_normalize(neighbours["items"])),
            "linked to group mates": linked(l1_normalize(neighbours["groups"])),
            "already a contact": values_at(batch.contacts, cells),
            "messages": values_at(batch.partners, cells),
            "groups": cosines(self.groups, l2_normalize(their_groups)),
            "items": cosines(self.items, their_items),
            "tags": cosines(self.profiler.units(binarize(self.items)), their_tags),
            "circle's items": cosines(_rarest(l2_normalize(contacts_items), index), their_items),
            "in-degree": index.in_degree[cells.indices],
            "their friends": row_sizes(all_users.friends)[cells.indices],
            "their history": row_sizes(all_users.history)[cells.indices],
            "their recent items": row_sizes(all_users.recent)[cells.indices],
            "own friends": row_sizes(batch.friends)[rows],
            "own history": row_sizes(batch.history)[rows],
        }
        same = np.zeros(len(rows))
        for column, attribute in enumerate(self.evidence.attributes):
            gaps = np.abs(batch.attributes[rows, column] - all_users.attributes[cells.indices, column])
            distances = gaps if attribute.categories is None else np.sign(gaps)
            values[_likeness(attribute)] = np.nan_to_num(-distances, nan=1)  # Unknown is a value of its own.
            same += gaps == 0
        values["attributes in common"] = same
        return {name: value.astype(np.float32) for name, value in values.items()}


def friend_features(evidence: Evidence) -> list[Feature]:
    """The ranker's features. Its linear start is fixed, at about the sum of log(1 + weight * feature)."""
    # Whether people seek the popular, or the same or another gender or age, differs by platform.
    either_way = {"in-degree": 0.001} | dict.fromkeys([*_SIZES, *map(_likeness, evidence.attributes)], 0)
    return [
        Feature(name, monotone=name in _MONOTONE, fixed=True, prior=float(value > 0), scale=4 / (value or 4))
        for name, value in (_MONOTONE | either_way).items()
    ]


def suggest_friends(links: LinkFeatures, ranker: Ranker, k: int) -> Ranked:
    """The k best candidates for each user of the batch."""
    # The same candidates for any k up to 100, so that a shorter list is the start of a longer one.
    candidates = links.candidates(max(k, 100))
    return ranker.top_k(candidates, links.features(candidates), k)


def fit_friend_ranker(evidence: Evidence, periods: Periods, profile: str, seed: int, threads: int) -> Ranker:
    """Learn whom users befriend, in folds with some links hidden."""
    rng = np.random.default_rng(seed)
    progress.report("Learning friendships", 0, 1)
    folds = LinkFolds().split(evidence, periods, rng)
    lists = [part for fold in folds for part in _lists(fold, profile, rng)]
    progress.report("Learning friendships", 1, 1)
    return Ranker.fit(lists, friend_features(evidence), RANKER, seed, threads)


def _lists(fold: Fold, profile: str, rng: np.random.Generator) -> list[TrainingLists]:
    """The labelled candidates of a fold's targets, with a sample of the negatives."""
    evidence, (truth, known) = fold.training_evidence(), fold.truth()
    all_users = UserMatrices.build(evidence, fold.periods)
    index = InvertedIndex.build(evidence, all_users)
    profiler = Profiler.build(evidence, profile, all_users.recent)

    def labelled(job: tuple[slice, np.random.Generator]) -> TrainingLists:
        span, rng = job
        links = LinkFeatures.find(index, evidence, all_users, profiler, all_users.take(fold.user_rows[span]))
        candidates, positives = links.candidates(SETTINGS.popular_in_training), truth[span]
        kept = rng.random(candidates.nnz) < SETTINGS.negatives_kept
        drawn = kept & (values_at(known[span], candidates) == 0)
        sample = filter_cells(candidates, drawn | (values_at(positives, candidates) > 0))
        return TrainingLists.label(sample, positives, links.features)

    jobs = spans(len(fold.user_rows), SETTINGS.users_at_once)
    return spread(labelled, zip(jobs, rng.spawn(len(jobs)), strict=True))


def _likeness(attribute: Attribute) -> str:
    return f"likeness in {attribute.name}"


def _rarest(seen: Sparse, index: InvertedIndex) -> Sparse:
    """Each user's rarest items, weighted by rarity, in rows of length 1."""
    return l2_normalize(largest(scaled_columns(seen, index.rarity), SETTINGS.most_items))
