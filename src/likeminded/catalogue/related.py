"""More like this: the items that are most like an item in audience, order and content.

    score(i, j) = likeness(i, j) * viewers(j) ** popularity_power * discount(j)

Likeness is a sum of cosines, each read from a component of the recommender. Only a few hundred candidates are
scored for an item, whatever the size of the catalogue.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from likeminded.catalogue.components import unit_terms, viewer_counts
from likeminded.catalogue.hubs import hub_discounts
from likeminded.core.arrays import (
    NOBODY,
    Array,
    Bfloat16,
    Bool,
    Float32,
    Int32,
    Sparse,
    as_float32,
    one_each,
    ones,
    row_sizes,
    scaled_rows,
    starts_of,
    take_rows,
    transposed,
    union,
    with_columns,
    with_values,
)
from likeminded.core.feature_table import FeatureTable
from likeminded.core.kernels import Csr, as_links, csr
from likeminded.core.products import paired_dots, values_at
from likeminded.core.ranking import Ranked, largest
from likeminded.core.selection import Shortlist
from likeminded.core.threads import cached, one_blas_thread
from likeminded.data.item_filter import ItemFilter
from likeminded.data.list_rules import FIRST_ROUND
from likeminded.recommend.content import Content
from likeminded.recommend.context import Context
from likeminded.recommend.embeddings import ItemEmbeddings
from likeminded.recommend.item_neighbours import ItemNeighbours
from likeminded.recommend.pipeline import offered_items
from likeminded.recommend.transitions import Transitions
from likeminded.similarity.clusters import Clusters


@dataclass(frozen=True)
class RelatedSettings:
    neighbours: float = 1.0
    order: float = 2.0
    terms: float = 0.1
    content: float = 0.02
    """The weights of the kinds of likeness, beside 1 for the cosine of the embedded audiences."""

    agreement: float = 0.5
    """What users did counts this much more for two items with the same terms."""

    least_likeness: float = 1e-4
    """Of any two items, so that the most viewed fill a list."""

    one_person: float = 1.5
    """Taken from the estimate of two items' common viewers, so that a single one counts for nothing."""

    chance: float = 0.5
    """So is this share of the viewers that chance would give them in common, which for two hits is many."""

    popularity_power: float = 0.2
    prior_viewers: float = 2.0

    shortlist: int = 1024
    items_per_term: int = 200
    candidates: int = 40
    """From each source."""

    hub_sample: int = 1000


SETTINGS = RelatedSettings()


class Shortlists(NamedTuple):
    """The most viewed items that a filter allows, with vectors times their scales."""

    audience: Shortlist
    content: Shortlist


class ContentIndex(NamedTuple):
    """Finds items by the vectors that came with the data, which have no terms to look them up by."""

    clusters: Clusters
    members: Int32

    @classmethod
    def build(cls, vectors: Bfloat16, offered: Bool) -> Self | None:
        """None where the shortlist holds them all."""
        members = np.flatnonzero(offered & vectors.any(axis=1)).astype(np.int32)
        if not len(members) or np.count_nonzero(offered) <= SETTINGS.shortlist:
            return None
        with one_blas_thread():
            metric = np.eye(vectors.shape[1], dtype=np.float32)
            return cls(Clusters.build(as_float32(vectors[members]), metric), members)

    def nearest(self, vectors: Float32, item_count: int) -> Sparse:
        found = self.clusters.best(vectors, SETTINGS.candidates, SETTINGS.shortlist)
        return with_columns(found, self.members, item_count)


@dataclass(frozen=True)
class RelatedItems:
    context: Context
    offered: Bool  # The items that may be listed unasked.
    is_known: Bool  # It has content, or two viewers in common with another item.
    roots: Float32  # Of each item's viewers, or 1.
    scales: Float32  # What an item's likeness to any other is multiplied by.
    pairs: tuple[tuple[float, Sparse], ...]
    """Weights, and (items, items) tables of how much the row's item speaks for the column's."""

    reverse: Sparse  # How much the column's speaks for the row's. A rare item is in few others' regressions.
    terms: Sparse  # See `unit_terms`.
    content_index: ContentIndex | None

    @classmethod
    def build(cls, context: Context) -> Self:
        viewers, offered, terms = viewer_counts(context), offered_items(context), unit_terms(context)
        weights, order = context.component(ItemNeighbours).weights, context.component(Transitions).tables
        content, reverse = context.component(Content).vectors, transposed(weights)
        pairs = [(SETTINGS.neighbours, weights)]
        pairs += [(SETTINGS.order, order[name]) for name in ("soon", "before") if order]
        cells = sum(row_sizes(table) for table in (terms, reverse, *(table for _, table in pairs)))
        popularity = (viewers + SETTINGS.prior_viewers) / (viewers.max() + SETTINGS.prior_viewers)
        has_vectors = context.evidence.item_vectors is not None
        plain = cls(
            context=context,
            offered=offered,
            is_known=cells + np.count_nonzero(content, axis=1) > 0,
            roots=np.sqrt(np.maximum(viewers, 1)),
            scales=popularity ** np.float32(SETTINGS.popularity_power),
            pairs=tuple(pairs),
            reverse=reverse,
            terms=terms,
            content_index=ContentIndex.build(content, offered) if has_vectors else None,
        )
        return replace(plain, scales=plain.scales * hub_discounts(plain._samples()))

    def best(self, item_rows: Int32, item_filter: ItemFilter, k: int) -> Ranked:
        """The k most like each item. The list is empty for `NOBODY`, or an item of which nothing is known."""
        if (is_known := (item_rows != NOBODY) & self.is_known[item_rows]).all():
            scores = self._scores(item_rows, item_filter, k)
            return Ranked.from_cells(scores, scores.data, k)
        lists = self.best(item_rows[is_known], item_filter.for_rows(np.flatnonzero(is_known)), k)
        return replace(lists, starts=lists.starts[starts_of(is_known)])

    def _scores(self, rows: Int32, item_filter: ItemFilter, k: int) -> Sparse:
        """(rows, items): the score of each candidate."""
        embeddings, well_known = self.context.component(ItemEmbeddings), self.context.well_known
        content_vectors = self.context.component(Content).vectors
        audience = as_float32(embeddings.item_vectors[rows]) * embeddings.singular_values**2
        audience *= well_known[rows, None]
        content = as_float32(content_vectors[rows])
        candidates = self._candidates(rows, audience, content, item_filter, k)

        table, others = FeatureTable(candidates, 2), candidates.indices
        (common,) = table.add_dots(("common",), audience[:, None], embeddings.item_vectors, well_known)
        (by_content,) = table.add_dots(("content",), content[:, None], content_vectors, ones(len(well_known)))
        asked = rows.repeat(row_sizes(candidates))
        by_terms = np.square(paired_dots(self.terms, self.terms, asked, others))

        own_roots, roots = self.roots[asked], self.roots[others]
        forwards = sum(weight * np.maximum(values_at(one, candidates, rows), 0) for weight, one in self.pairs)
        backwards = SETTINGS.neighbours * np.maximum(values_at(self.reverse, candidates, rows), 0)
        by_chance = own_roots**2 * self.context.popularity.shares[others]
        common -= SETTINGS.one_person + SETTINGS.chance * by_chance
        by_users = np.maximum(common, 0) / (own_roots * roots)
        by_users += forwards * own_roots / roots + backwards * roots / own_roots

        likeness = by_users * (1 + SETTINGS.agreement * by_terms) + SETTINGS.least_likeness
        likeness += SETTINGS.terms * by_terms + SETTINGS.content * np.square(np.maximum(by_content, 0))
        return with_values(candidates, likeness * self.scales[others])

    def _candidates(
        self, rows: Int32, audience: Float32, content: Float32, item_filter: ItemFilter, k: int
    ) -> Sparse:
        """At least k for each row, which has its `audience` and `content` vectors."""
        if item_filter.listed is not None:
            return item_filter.keep(item_filter.listed)
        k, size = min(max(k, FIRST_ROUND), len(self.offered)), SETTINGS.candidates
        tables = [self.reverse, *(table for _, table in self.pairs)]
        shortlists, chosen = self._shortlists(item_filter.allowed), item_filter.selection(k + 7 * size)
        # These fill a list by themselves, so nothing is listed only because one person made it a candidate.
        if self.terms.nnz:
            chosen.add_products(size, as_links(csr(take_rows(self.terms, rows))), 0, self._postings)
        chosen.add_dots(size, content, shortlists.content)
        chosen.add_first(0, self._order, k)
        chosen.add_dots(size, audience, shortlists.audience)
        own = as_links((np.arange(len(rows) + 1, dtype=np.int32), rows, ones(len(rows))))
        for table in tables:
            chosen.add_products(size, own, 0, csr(table))
        if self.content_index is None:
            return chosen.matrix()
        nearest = self.content_index.nearest(content, len(self.offered))
        return union([chosen.matrix(), item_filter.keep(nearest)])

    def _shortlists(self, allowed: Bool) -> Shortlists:
        """The usual ones, unless the filter would leave little of them."""
        usual = self._usual_shortlists
        members = usual.audience.members
        return (
            usual
            if 2 * np.count_nonzero(allowed[members]) > len(members)
            else self._shortlists_among(allowed)
        )

    def _shortlists_among(self, allowed: Bool) -> Shortlists:
        members = self._order[allowed[self._order]][: SETTINGS.shortlist]
        scales, context = self.scales[members, None], self.context
        audience = as_float32(context.component(ItemEmbeddings).item_vectors[members])
        audience *= (context.well_known[members] / self.roots[members])[:, None] * scales
        # The root, since a cosine of content counts as its square.
        content = as_float32(context.component(Content).vectors[members]) * np.sqrt(scales)
        return Shortlists(Shortlist.build(members, audience), Shortlist.build(members, content))

    def _samples(self) -> list[Sparse]:
        """The scores in the lists of the most viewed items, and in those of items from the whole range."""
        known, count = self._order[self.is_known[self._order]], SETTINGS.hub_sample
        spaced = known[:: max(len(known) // count, 1)]
        return [self._scores(rows, self._without(rows), 1) for rows in (known[:count], spaced)]

    def _without(self, rows: Array) -> ItemFilter:
        """The filter that only keeps each item out of its own list."""
        return ItemFilter(self.offered, one_each(rows, len(self.offered)))

    @cached
    def _order(self) -> Int32:
        """All items, by falling scale."""
        return np.argsort(-self.scales, kind="stable").astype(np.int32)

    @cached
    def _usual_shortlists(self) -> Shortlists:
        return self._shortlists_among(self.offered)

    @cached
    def _postings(self) -> Csr:
        """(terms, items): the items in which each term weighs most."""
        return csr(
            largest(transposed(scaled_rows(self.terms, np.sqrt(self.scales))), SETTINGS.items_per_term)
        )
