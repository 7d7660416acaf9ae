"""A user's individual and shared interests, the weights of their links, and how sure each is."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import ndtri

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Float32,
    Float64,
    Sparse,
    binarize,
    canonical,
    cell_rows,
    filter_cells,
    from_rows,
    l1_normalize,
    one_each,
    places_in_lists,
    row_sizes,
    stacked,
    take,
    take_rows,
    with_values,
)
from likeminded.core.products import all_dots, row_dots, values_at
from likeminded.core.ranking import Ranked, rounded
from likeminded.data.vocabulary import Vocabulary, without_hidden
from likeminded.ratings.agreement import NO_SHARING
from likeminded.ratings.fitting import RatingsState
from likeminded.ratings.predictions import has_lone_source
from likeminded.ratings.raters import Raters
from likeminded.ratings.solver import PRIORS


@dataclass(frozen=True)
class Bars:
    """What it takes to list a topic, in standard errors, for each of `PARTS`."""

    evidence: tuple[float, float]  # The ratings themselves favour it: the user's, or their followees'.
    support: tuple[float, float]  # The model's part lifts it.


@dataclass(frozen=True)
class InterestSettings:
    fewest_ratings: int = 5
    """Of a tag or an item that is listed."""

    pseudo_ratings: int = 20
    tags: Bars = Bars(evidence=(1.64, 2.0), support=(0.5, 0.0))
    """Followees' ratings are only hearsay, and need more. But links have passed a test already."""

    items: Bars = Bars(evidence=(1.0, 2.0), support=(1.0, 0.0))
    """A user has one rating of an item, which can show little, so more is asked of the model."""

    least_certainty: float = 0.05
    weight_level: float = 0.9


SETTINGS = InterestSettings()
PARTS = ("individual", "shared")
_LEAST_LIFT = 1e-4  # Less is rounding.


@dataclass(frozen=True)
class Doubt:
    """The posterior covariance of a user's own vector, as if their n ratings were of typical items.

    It is axes · diag(1 / (1 + n rates)) · axesᵀ.
    """

    axes: Float32  # (rank, rank)
    rates: Float32  # (rank,): what one rating tells along each axis, against the prior.

    @classmethod
    def build(cls, state: RatingsState, second_moments: Float64) -> Self:
        predictor = state.parameters.predictor
        variances, directions = np.linalg.eigh(predictor.own_covariance)
        root = directions * np.sqrt(np.maximum(variances, 0))
        rates, turn = np.linalg.eigh(root.T @ second_moments @ root)
        axes = np.sqrt(predictor.noise) * root @ turn
        return cls(axes.astype(np.float32), np.maximum(rates, 0).astype(np.float32))

    def left(self, counts: Array) -> Float32:
        """(users, rank): the share of the prior variance along each axis that so many ratings leave."""
        return np.asarray(1 / (1 + counts.astype(np.float32)[:, None] * self.rates))


@dataclass(frozen=True)
class Topics:
    """The tags or items that can be typical of a taste. A vector is measured from that of the mean rating."""

    column: str
    names: Vocabulary
    rows: Array
    members: Sparse  # (items, topics)
    bars: Bars
    vectors: Float32  # (topics, rank)
    covariance: Float32  # (rank, rank): of the items' vectors, over all ratings.
    doubt: Doubt
    loads: Float32  # (topics, rank): the prior variance of a lift, along each axis of `doubt`.
    own_doubts: Float32  # (topics,): what the doubt about a topic's vector adds to that, for a typical user.

    @classmethod
    def build(cls, state: RatingsState, *, by_tag: bool) -> Self:
        counts, mean = state.cache.items.counts.astype(np.float64), state.mean_item
        vectors = state.parameters.predictor.items[:-1] - mean
        covariance = np.einsum("ij,ik", vectors * (counts / max(counts.sum(), 1))[:, None], vectors)
        members = state.tags if by_tag else one_each(np.arange(len(counts)), len(counts))
        if by_tag:
            # A tag with few ratings is shrunk, or the rarest tags would always stand out.
            sums, counts = state.tags.T @ (vectors * counts[:, None]), counts @ state.tags
            vectors = sums / (counts + SETTINGS.pseudo_ratings)[:, None]
        column, names = ("tag", state.evidence.tags) if by_tag else ("item_id", state.evidence.items)
        rows = np.flatnonzero(without_hidden(counts >= SETTINGS.fewest_ratings, names))
        listable = vectors[rows].astype(np.float32)
        doubt = Doubt.build(state, covariance + np.outer(mean, mean))
        return cls(
            column=column,
            names=names,
            rows=rows,
            members=canonical(members[:, rows]),
            bars=SETTINGS.tags if by_tag else SETTINGS.items,
            vectors=listable,
            covariance=covariance.astype(np.float32),
            doubt=doubt,
            loads=np.square(all_dots(listable, doubt.axes)),
            own_doubts=_topic_doubts(state, counts[rows]),
        )

    @property
    def usual_variance(self) -> float:
        """How much a user's own taste varies over the items, by the prior."""
        return max(float(self.variances(self.doubt.axes.T).sum()), 1e-12)

    def variances(self, embeddings: Float32) -> Float64:
        """How much each taste varies over the items. Rating everything higher is no taste."""
        variances = (all_dots(embeddings, self.covariance) * embeddings).sum(axis=1, dtype=np.float64)
        return np.asarray(np.maximum(variances, 0))

    def favoured(self, tastes: Float32, doubts: Float32, preferences: Sparse) -> tuple[Sparse, Sparse]:
        """The evidence and the lift of each topic that a part clearly favours, as two (parts, topics).

        Args:
            tastes: (parts, rank), with a row for each of `PARTS` of each user.
            doubts: (parts, rank + 1): see `_doubts`.
            preferences: (parts, topics): see `_preferences`.
        """
        cells = filter_cells(
            preferences, preferences.data > np.take(self.bars.evidence, cell_rows(preferences) % 2)
        )
        parts, topics = cell_rows(cells), cells.indices
        lifts = row_dots(tastes, self.vectors, parts, topics)
        # The doubt about a topic's vector counts for more with a taste that is stronger than usual.
        sizes = np.maximum(doubts[:, -1], self.variances(tastes) / self.usual_variance)
        variances = (
            row_dots(doubts[:, :-1], self.loads, parts, topics) + sizes[parts] * self.own_doubts[topics]
        )
        is_supported = lifts > np.take(self.bars.support, parts % 2) * np.sqrt(variances) + _LEAST_LIFT
        return filter_cells(cells, is_supported), filter_cells(with_values(cells, lifts), is_supported)


def listed(state: RatingsState, batch: Raters, topics: Topics, k: int) -> pl.DataFrame:
    """Each user's individual and shared part: its share, its strength, and up to k topics typical of it.

    `owner` is the user's row in `batch`. A part that surely favours nothing has one row, with a note.
    """
    embeddings, scale = state.embeddings(batch), state.parameters.scale
    parts = _interleaved(embeddings.individual, embeddings.shared)
    variances = topics.variances(parts) * (scale.unit > 0)
    totals = variances.reshape(-1, 2).sum(axis=1).repeat(2)
    lists, is_private = np.arange(len(parts)), has_lone_source(state, batch)
    heads = pl.DataFrame(
        {
            "list": lists,
            "owner": lists // 2,
            "part": pl.Series(PARTS).gather(lists % 2),
            "share": pl.Series(rounded(variances / np.where(totals > 0, totals, np.nan)), nan_to_null=True),
            "strength": scale.points(np.sqrt(variances)),
        }
    )
    # What comes through followers alone is too faint to name.
    parts[1::2][is_private | (row_sizes(batch.followees) == 0)] = 0
    doubts, preferences = _doubts(state, batch, topics.doubt), _preferences(state, batch, topics.members)
    evidence, lifts = topics.favoured(parts, doubts, preferences)
    ranked = Ranked.from_cells(evidence, evidence.data, k, notes=np.arange(evidence.nnz, dtype=np.int32))
    typical = pl.DataFrame(
        {
            "list": ranked.owners,
            "rank": ranked.ranks,
            topics.column: topics.names.texts(topics.rows[ranked.rows]),
            "lift": scale.points(lifts.data[ranked.notes]),
            "evidence": ranked.scores.astype(np.float64).round(2),
        }
    )
    rows = heads.join(typical, on="list", how="left", maintain_order="left_right")
    notes = _why_unlisted(state, batch, is_private).gather(rows["list"])
    return rows.with_columns(note=pl.when(pl.col("rank").is_null()).then(notes)).drop("list")


def followee_weights(state: RatingsState, batch: Raters) -> pl.DataFrame:
    """A row for each facet of each link of `batch`, whose row is `owner`. A person's links have the prior.

    `certainty` is the share of a weight's prior variance that the follower's ratings remove.
    """
    profiles, links, owners = state.parameters.profiles, batch.followees, cell_rows(batch.followees)
    user_rows, facets = batch.user_rows[owners], len(profiles.g)
    stored_cells = state.parameters.links.indptr[user_rows] + places_in_lists(row_sizes(links))
    a = take(profiles.a.T, np.where(user_rows == NOBODY, NOBODY, stored_cells), 1)
    units = profiles.g * l1_normalize(links).data[:, None]  # The weights where a is 1.
    # A user's ratings show their value on a facet, which their own taste and each link could all explain.
    by_link = np.square(PRIORS.link_weight_spread * units * profiles.own[links.indices])
    by_links = np.column_stack([np.bincount(owners, one, len(batch)) for one in by_link.T])[owners]
    counts = (row_sizes(batch.ratings)[owners] * (user_rows != NOBODY))[:, None]
    totals = counts * (profiles.own_variances + by_links) + profiles.noise_variances
    certainty = counts * by_link / np.maximum(totals, 1e-30)
    margins = ndtri(0.5 + SETTINGS.weight_level / 2) * PRIORS.link_weight_spread * np.sqrt(1 - certainty)
    is_unsure = pl.col("certainty") < SETTINGS.least_certainty
    note = pl.when(is_unsure).then(pl.lit("too few ratings to tell this link from similar ones"))
    return pl.DataFrame(
        {
            "owner": owners.repeat(facets),
            "followee_id": state.evidence.users.texts(links.indices.repeat(facets)),
            "facet": np.tile(np.arange(1, facets + 1), links.nnz),
            "weight": rounded(units * a).ravel(),
            "low": rounded(units * np.maximum(a - margins, 0)).ravel(),
            "high": rounded(units * (a + margins)).ravel(),
            "certainty": certainty.round(4).ravel(),
        }
    ).with_columns(note=note if state.shares_taste else pl.lit(NO_SHARING))


def _interleaved(individual: Array, shared: Array) -> Array:
    """Two rows for each user, in the order of `PARTS`."""
    return np.stack([individual, shared], axis=1).reshape(-1, *individual.shape[1:])


def _topic_doubts(state: RatingsState, counts: Array) -> Float32:
    """The variance of a typical user's lift that is left by so many ratings of a topic."""
    profiles, noise = state.parameters.profiles, max(state.parameters.predictor.noise, 1e-12)
    priors = profiles.own_variances * profiles.item_variances
    return np.asarray((priors / (1 + counts[:, None] * priors / noise)).sum(axis=1), np.float32)


def _doubts(state: RatingsState, batch: Raters, doubt: Doubt) -> Float32:
    """For each part, its variance along the axes of `doubt`, and last its size against a user's own taste.

    Those of a shared part are its followees', with the squares of their weights, and the link terms' prior.
    """

    def of_users(counts: Array) -> Float32:
        return np.column_stack([doubt.left(counts), np.ones(len(counts), np.float32)])

    profiles, (followees, links) = state.parameters.profiles, _distinct_followees(batch)
    squares = l1_normalize(links).power(2) * np.float32(np.square(profiles.g).mean())
    shared = squares @ of_users(state.rating_counts[followees])
    shared += np.float32(profiles.link_term_variances.sum() / max(profiles.own_variances.sum(), 1e-12))
    return _interleaved(of_users(row_sizes(batch.ratings)), shared)


def _preferences(state: RatingsState, batch: Raters, members: Sparse) -> Sparse:
    """(parts, topics): how clearly the user's ratings favour a topic, and how clearly their followees' do.

    That takes two followees who have rated it, and a user whose own ratings do not go against it.
    """
    own = state.residuals.preferences(batch.ratings, members)
    followees, links = _distinct_followees(batch)
    theirs = state.residuals.preferences(take_rows(state.cache.all_users.ratings, followees), members)
    voices = canonical(links @ binarize(theirs))
    pooled = values_at(canonical(links @ theirs), voices) / np.sqrt(voices.data)
    shared = with_values(voices, pooled * (voices.data > 1) * (values_at(own, voices) >= 0))
    rows = np.arange(len(batch))
    return take_rows(stacked([own, shared]), _interleaved(rows, len(batch) + rows))


def _distinct_followees(batch: Raters) -> tuple[Array, Sparse]:
    """The users whom the batch follows, and its links with a column for each of them."""
    links = batch.followees
    followees, places = np.unique(links.indices, return_inverse=True)
    return followees, from_rows(links.indptr, places, links.data, len(followees))


def _why_unlisted(state: RatingsState, batch: Raters, is_private: Array) -> pl.Series:
    """For each part, the reason to give if it lists nothing."""
    unsure = "too little is known to name a favourite"
    own = np.where(row_sizes(batch.ratings) > 0, unsure, "no ratings")
    is_unlinked = row_sizes(batch.followees) + row_sizes(batch.followers) == 0
    holds = [is_unlinked, np.full(len(batch), not state.shares_taste), is_private]
    shared = np.select(holds, ["no links", NO_SHARING, "withheld, as it is one other user's taste"], unsure)
    return pl.Series(_interleaved(own, shared), dtype=pl.String)
