"""The pair features, defined once for training and for answering."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bool,
    Float32,
    Int32,
    Sparse,
    cell_rows,
    filter_cells,
    indicator,
    l1_normalize,
    l2_normalize,
    row_sizes,
    scaled_rows,
    take,
    take_rows,
    varies,
    without_noise,
)
from likeminded.core.errors import ModelFileError, require
from likeminded.core.products import chained_matmul, matmul, paired_dots, row_dots, truncated_svd
from likeminded.core.trees import MOST_CATEGORIES
from likeminded.data.evidence import Attribute, Evidence, Vocabulary, attribute_values
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.embeddings import Embeddings, lone_sources
from likeminded.similarity.graph import Circles, SocialGraph, without_user
from likeminded.similarity.profiles import Profiler

# SECTION: Attributes as the pair model knows them.


_FEWEST_PER_CATEGORY = 5


@dataclass(frozen=True)
class AttributeFeature:
    """Known by name, and with the categories common enough to learn from. Any other category is missing."""

    name: str
    categories: Vocabulary | None

    @classmethod
    def choose(cls, attribute: Attribute, active: Bool) -> Self | None:
        """None where no active user has a usable value."""
        values = attribute.values[active]
        values = values[~np.isnan(values)]
        if attribute.categories is None:
            return cls(attribute.name, None) if len(values) else None
        counts = np.bincount(values.astype(np.int32))
        common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        common = common[counts[common] >= _FEWEST_PER_CATEGORY]
        return (
            cls(attribute.name, Vocabulary.gather(attribute.categories.texts(common)))
            if len(common)
            else None
        )

    def without_erased(self, evidence: Evidence) -> Self:
        """With a blank for each category that was an erased user's id.

        The trees know a category by its place in sorted order, so each blank sorts where the id did.
        """
        stored = next(one.categories for one in evidence.attributes if one.name == self.name)
        if self.categories is None or stored is None or not evidence.erasures:
            return self
        names, erasures = self.categories.series, evidence.erasures
        is_erased = erasures.holds_as_attribute(names) | erasures.in_texts(names, folded=True)
        kept = names.to_list()
        for place in np.flatnonzero(is_erased & (stored.rows(names) == NOBODY)):
            kept[place] = (kept[place - 1] if place else "") + "\0"
        return replace(self, categories=Vocabulary.from_series(pl.Series(kept)))


@dataclass(frozen=True)
class AttributeCoder:
    """From a snapshot's attribute columns to the features' values."""

    columns: list[int]
    codes: list[Float32 | None]  # The feature's value for each of the attribute's categories.

    @classmethod
    def build(cls, features: tuple[AttributeFeature, ...], attributes: tuple[Attribute, ...]) -> Self:
        names = [attribute.name for attribute in attributes]
        columns = [names.index(feature.name) for feature in features]
        sources = (attributes[column].categories for column in columns)
        pairs = zip(sources, features, strict=True)
        return cls(
            columns, [None if s is None else attribute_values(s.series, f.categories) for s, f in pairs]
        )

    def __call__(self, attributes: Float32) -> Float32:
        values = attributes[:, self.columns]
        for column, codes in enumerate(self.codes):
            if codes is not None:
                rows = np.nan_to_num(values[:, column], nan=NOBODY).astype(np.int32)
                values[:, column] = take(codes, rows, np.nan)
        return values


# SECTION: The pair features that the default method adds: how the taste around the target suits the other user.


AMOUNTS = "amount of evidence"
"""What an explanation calls the features that say only how much is known of a user."""

_DIMENSIONS = 48


@dataclass(frozen=True)
class ProfileEmbeddings:
    """Unit profiles along their leading directions, where a dot product is nearly their cosine."""

    directions: Float32  # (tags, dimensions)
    graph: SocialGraph
    users: Embeddings  # Over all of a user's history.
    centred: Float32  # (users, dimensions) How each differs from the mean.

    @classmethod
    def fit(
        cls,
        evidence: Evidence,
        all_users: UserMatrices,
        profiler: Profiler,
        penalties: Mapping[str, float] | None,
    ) -> Self:
        """Without `penalties` for the ridge, they are chosen here."""
        graph, units = SocialGraph.build(evidence, all_users), profiler.unit_factors(all_users.seen)
        directions, _ = truncated_svd(units, _DIMENSIONS)
        vectors = chained_matmul(units, directions)
        users = Embeddings.fit(vectors, all_users, graph, penalties)
        vectors -= users.mean
        return cls(directions, graph, users, vectors)

    def vectors(self, units: Sparse) -> Float32:
        return matmul(units, self.directions)

    def mean_of(self, neighbours: Sparse) -> Float32:
        """The weighted mean leaning of those with history, and of one more who has the mean taste."""
        informed = self.users.informed(
            without_user(neighbours, lone_sources(neighbours, self.users.shrinkage))
        )
        counts = row_sizes(informed)
        return without_noise(matmul(scaled_rows(l1_normalize(informed), counts / (counts + 1)), self.centred))

    def typical(self, vectors: Float32) -> Float32:
        """The similarity to the mean user."""
        return without_noise((vectors * self.users.mean).sum(axis=1))


@dataclass(frozen=True)
class Neighbourhood:
    """Some targets' circles and older history. Their recent events are no part of it.

    A lone contact is a bridge to others, and their own history is no part of it either.
    """

    embeddings: ProfileEmbeddings
    circles: Circles
    lone: Int32  # See `lone_sources`.
    predicted: Float32
    older: Sparse
    older_vectors: Float32

    @classmethod
    def find(cls, embeddings: ProfileEmbeddings, profiler: Profiler, batch: UserMatrices) -> Self:
        (neighbours, blocks), lone = (
            embeddings.graph.circles_of(batch),
            lone_sources(batch.contacts, embeddings.users.shrinkage),
        )
        network = filter_cells(blocks["network"], lone[cell_rows(blocks["network"])] == NOBODY)
        circles = Circles(
            {kind: without_user(some, lone) for kind, some in neighbours.items()},
            {**blocks, "network": network},
        )
        older_vectors = embeddings.vectors(profiler.units(batch.older))
        return cls(embeddings, circles, lone, embeddings.users.predicted(circles), batch.older, older_vectors)

    def mean_of(self, name: str) -> Float32:
        return self.embeddings.mean_of(self.circles.neighbours[name])

    def own(self) -> Float32:
        return without_noise(
            (row_sizes(self.older)[:, None] > 0) * (self.older_vectors - self.embeddings.users.mean)
        )

    def informed(self, name: str) -> Float32:
        """How many voters of a kind have history."""
        return row_sizes(self.embeddings.users.informed(self.circles.neighbours[name])).astype(np.float32)


TASTE_FEATURES: dict[str, Callable[[Neighbourhood], Float32]] = {
    "predicted taste": lambda neighbourhood: neighbourhood.predicted + neighbourhood.embeddings.users.mean,
    "predicted leaning": lambda neighbourhood: neighbourhood.predicted,
    "friends' taste": lambda neighbourhood: neighbourhood.mean_of("friends"),
    "network's taste": lambda neighbourhood: neighbourhood.mean_of("three hops"),
    "message partners' taste": lambda neighbourhood: neighbourhood.mean_of("partners"),
    "groups' taste": lambda neighbourhood: neighbourhood.embeddings.users.of_block(
        neighbourhood.circles, "groups"
    ),
    "segments' taste": lambda neighbourhood: neighbourhood.embeddings.users.of_block(
        neighbourhood.circles, "segments"
    ),
    "earlier taste": lambda neighbourhood: neighbourhood.own(),
}
"""Each is a vector of the target's, to be multiplied with the other user's recent profile."""

TARGET_FEATURES: dict[str, Callable[[Neighbourhood], Float32]] = {
    "contacts with history": lambda neighbourhood: neighbourhood.informed("contacts"),
    "number of groups": lambda neighbourhood: row_sizes(neighbourhood.circles.blocks["groups"]).astype(
        np.float32
    ),
    "length of history": lambda neighbourhood: row_sizes(neighbourhood.older).astype(np.float32),
    "predicted typicality": lambda neighbourhood: neighbourhood.embeddings.typical(neighbourhood.predicted),
    "earlier typicality": lambda neighbourhood: neighbourhood.embeddings.typical(neighbourhood.own()),
}
"""How much evidence there is, and whether it points to mainstream taste."""


# SECTION: The pair features, defined once for training and for answering.
#
# The predictor is directed. A feature belongs to the target, to the other user, or to the pair. Every pair
# feature is a dot product of two rows, one from each user: sparse for those of the paper's section 5, and
# dense for the circles' tastes. Nothing here reads a target's recent events.


@dataclass(frozen=True)
class Population:
    """What a user's features need to know of everyone else."""

    recent: Profiler
    past: Profiler
    embeddings: ProfileEmbeddings | None  # The paper's method has none.

    @classmethod
    def build(
        cls,
        evidence: Evidence,
        all_users: UserMatrices,
        method: str,
        profile: str,
        penalties: Mapping[str, float] | None,
    ) -> Self:
        recent, past = (
            Profiler.build(evidence, profile, viewed) for viewed in (all_users.recent, all_users.past)
        )
        return cls(
            recent,
            past,
            None if method == "paper" else ProfileEmbeddings.fit(evidence, all_users, recent, penalties),
        )

    @property
    def required_embeddings(self) -> ProfileEmbeddings:
        """The space, for callers that only the default method has."""
        if self.embeddings is None:
            raise ModelFileError("the model lacks the tastes that its method needs: fit it again")
        return self.embeddings


class Overlap(NamedTuple):
    """A sparse pair feature. Its value is `target(…)[u] · Others.halves[half][v]`."""

    source: str  # The part of a snapshot that it is made of.
    half: str
    target: Callable[[UserMatrices, Population], Sparse]


OVERLAPS = {
    "friendship": Overlap("friends", "self", lambda batch, _: batch.friends),
    "common friends": Overlap("friends", "friends", lambda batch, _: l2_normalize(batch.friends)),
    "common groups": Overlap("groups", "groups", lambda batch, _: batch.groups),
    "message count": Overlap("message_counts", "self", lambda batch, _: batch.message_counts),
    "messaging days": Overlap("message_days", "self", lambda batch, _: batch.message_days),
    "past similarity": Overlap("past", "past", lambda batch, population: population.past.units(batch.past)),
}


@dataclass(frozen=True)
class FeatureSet:
    """What the method and the tables allow. Columns run: the target's, the other's, the pair's."""

    method: str
    profile: str
    penalties: dict[str, float]  # Of the ridge behind the predicted taste.
    attributes: tuple[AttributeFeature, ...]
    amounts: tuple[str, ...]  # Of `TARGET_FEATURES`.
    overlaps: tuple[str, ...]
    tastes: tuple[str, ...]

    @cached_property
    def column_names(self) -> list[str]:
        """An attribute's two columns share a name, since the paper counts them as one feature."""
        attributes = [f"{attribute.name} pair" for attribute in self.attributes]
        other = ["individuality", *(["typicality"] if self.tastes else [])]
        return [*attributes, *self.amounts, *attributes, *other, *self.overlaps, *self.tastes]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.column_names))

    @property
    def target_columns(self) -> range:
        return range(len(self.attributes) + len(self.amounts))

    @property
    def other_columns(self) -> range:
        return range(self.target_columns.stop, self.pair_columns.start)

    @property
    def pair_columns(self) -> range:
        return range(len(self.column_names) - len(self.overlaps) - len(self.tastes), len(self.column_names))

    @property
    def category_counts(self) -> Int32:
        counts = np.zeros(len(self.column_names), np.int32)
        for start in 0, self.other_columns.start:
            counts[start : start + len(self.attributes)] = [
                len(one.categories or ()) for one in self.attributes
            ]
        return counts

    def check(self) -> None:
        tables = (self.overlaps, OVERLAPS), (self.tastes, TASTE_FEATURES), (self.amounts, TARGET_FEATURES)
        require(all(name in known for names, known in tables for name in names), "features")


class Targets(NamedTuple):
    """Some users' half of the features, as the target of a pair."""

    values: Float32
    halves: dict[str, Sparse]  # By the overlap's name.
    vectors: Float32  # (users, tastes, dimensions)

    def take(self, rows: Array) -> "Targets":
        """`rows` are sorted and distinct."""
        if len(rows) == len(self.values):
            return self
        return Targets(
            self.values[rows], {n: take_rows(h, rows) for n, h in self.halves.items()}, self.vectors[rows]
        )


class Others(NamedTuple):
    """Some users' half of the features, as the other user of a pair."""

    values: Float32
    halves: dict[str, Sparse]  # By `Overlap.half`; "recent" holds the unit profiles of the window.
    vectors: Float32  # (users, dimensions)


@dataclass(frozen=True)
class PairFeatures:
    """Computes a feature set within a population."""

    chosen: FeatureSet
    evidence: Evidence
    population: Population

    @classmethod
    def choose(cls, evidence: Evidence, all_users: UserMatrices, method: str, profile: str) -> Self:
        """Every feature that the data gives anyone."""
        population = Population.build(evidence, all_users, method, profile, None)
        attributes = (
            AttributeFeature.choose(attribute, all_users.active) for attribute in evidence.attributes
        )
        overlaps = (name for name, overlap in OVERLAPS.items() if getattr(all_users, overlap.source).nnz)
        penalties: dict[str, float] = {}
        amounts: tuple[str, ...] = ()
        tastes: tuple[str, ...] = ()
        if (embeddings := population.embeddings) is not None:
            sample = np.random.default_rng(0).permutation(np.flatnonzero(all_users.active))[:5000]
            neighbourhood = Neighbourhood.find(embeddings, population.recent, all_users.take(sample))
            penalties = embeddings.users.penalties
            tastes = tuple(name for name, taste in TASTE_FEATURES.items() if taste(neighbourhood).any())
            amounts = tuple(
                name for name, of in TARGET_FEATURES.items() if tastes and varies(of(neighbourhood))
            )
        chosen = FeatureSet(
            method, profile, penalties, tuple(filter(None, attributes)), amounts, tuple(overlaps), tastes
        )
        return cls(chosen, evidence, population)

    @classmethod
    def within(cls, chosen: FeatureSet, evidence: Evidence, all_users: UserMatrices) -> Self:
        return cls(
            chosen,
            evidence,
            Population.build(evidence, all_users, chosen.method, chosen.profile, chosen.penalties),
        )

    def targets(self, batch: UserMatrices, neighbourhood: Neighbourhood | None = None) -> Targets:
        """`neighbourhood` saves working out the users' surroundings again."""
        chosen, population = self.chosen, self.population
        halves = {name: OVERLAPS[name].target(batch, population) for name in chosen.overlaps}
        values = self._coder(batch.attributes)
        if population.embeddings is None or not chosen.tastes:
            return Targets(values, halves, np.empty((len(batch), 0, 0), np.float32))
        neighbourhood = neighbourhood or Neighbourhood.find(population.embeddings, population.recent, batch)
        values = np.column_stack([values, *(TARGET_FEATURES[name](neighbourhood) for name in chosen.amounts)])
        return Targets(
            values, halves, np.stack([TASTE_FEATURES[name](neighbourhood) for name in chosen.tastes], axis=1)
        )

    def others(self, batch: UserMatrices) -> Others:
        population, inside = self.population, np.flatnonzero(batch.user_rows != NOBODY)
        halves = {
            "self": indicator(inside, batch.user_rows[inside], batch.friends.shape),
            "friends": l2_normalize(batch.friends),
            "groups": batch.groups,
            "past": population.past.units(batch.past),
            "recent": population.recent.units(batch.recent),
        }
        figures, vectors = (
            [population.recent.individuality(halves["recent"])],
            np.empty((len(batch), 0), np.float32),
        )
        if population.embeddings is not None and self.chosen.tastes:
            vectors = population.embeddings.vectors(halves["recent"])
            figures.append(population.embeddings.typical(vectors))
        figures = [np.where(batch.active, figure, np.float32(np.nan)) for figure in figures]
        return Others(np.column_stack([self._coder(batch.attributes), *figures]), halves, vectors)

    def of_pairs(self, batch: UserMatrices, target_rows: Int32, other_rows: Int32) -> Float32:
        """(pairs, columns) for pairs of rows of `batch`."""
        targets, target_places = np.unique(target_rows, return_inverse=True)
        others, other_places = np.unique(other_rows, return_inverse=True)
        sides = self.targets(batch.take(targets)), self.others(batch.take(others))
        return feature_matrix(*sides, target_places.astype(np.int32), other_places.astype(np.int32))

    @cached_property
    def _coder(self) -> AttributeCoder:
        return AttributeCoder.build(self.chosen.attributes, self.evidence.attributes)


def feature_matrix(targets: Targets, others: Others, target_rows: Int32, other_rows: Int32) -> Float32:
    """(pairs, columns): every feature of each pair of `targets[target_rows]` and `others[other_rows]`."""
    rows = target_rows, other_rows
    overlaps = [
        paired_dots(half, others.halves[OVERLAPS[name].half], *rows) for name, half in targets.halves.items()
    ]
    tastes = [row_dots(vectors, others.vectors, *rows) for vectors in targets.vectors.swapaxes(0, 1)]
    return np.column_stack([targets.values[target_rows], others.values[other_rows], *overlaps, *tastes])
