"""New items: ridge regressions from content predict who will watch an item that too few have yet.

An item with one viewer counts as new, since its content may speak for it but that viewer's history may not.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    Array,
    Bool,
    Float32,
    Sparse,
    canonical,
    cell_rows,
    filter_cells,
    from_rows,
    l2_normalize,
    row_sums,
    scaled_columns,
    scaled_rows,
    take_rows,
    with_values,
    within,
    without_noise,
)
from likeminded.core.errors import require
from likeminded.core.products import cell_dots, matmul, paired_dots, sparse_matmul
from likeminded.core.ranker import Feature
from likeminded.core.ranking import largest
from likeminded.data.query import ItemFilter
from likeminded.recommend.component import Component, Context, Request, Shortlist, best_products, known_counts
from likeminded.recommend.content import Content
from likeminded.recommend.embeddings import ItemEmbeddings
from likeminded.recommend.item_content import described, terms_of
from likeminded.similarity.embeddings import Ridge, choose_penalties


@dataclass(frozen=True)
class NewItemSettings:
    common_terms: int = 512
    """These are regressed on together. Each rarer term is taken by itself."""

    l2: float = 30.0
    untuned_penalty: float = 10.0
    """For a kind of content that came only with an update."""

    shortlist: int = 2000
    items_per_term: int = 100
    terms_looked_up: int = 20
    candidates: int = 6
    fresh_candidates: int = 12
    fresh: float = 0.18
    """The freshness of an item that was published a month ago."""

    candidates_among_new: int = 300
    """Where a filter allows hardly any other items."""


SETTINGS = NewItemSettings()
_new = partial(Feature, reason="new item", needs_support=False)


@dataclass(frozen=True)
class TermRidge:
    """The regression of a user's history on items' terms T: their weight on each term is (TᵀT + λ)⁻¹ Tᵀx."""

    terms: Sparse  # (items, terms), with the most common terms first.
    inverse: Float32  # (TᵀT + λ)⁻¹ among the common terms,
    diagonal: Float32  # and its diagonal for the others, with zeros for the common ones.

    @classmethod
    def fit(cls, terms: Sparse, known: Bool) -> Self:
        """Fit to the `known` items."""
        counts = terms.T @ known
        order, common = np.argsort(-counts, kind="stable"), min(SETTINGS.common_terms, len(counts))
        terms = canonical(terms[:, order])
        head = terms[known][:, :common]
        inverse = np.linalg.inv((head.T @ head).toarray() + SETTINGS.l2 * np.eye(common))
        diagonal = (np.arange(len(counts)) >= common) / (counts[order] + SETTINGS.l2)
        return cls(terms, inverse.astype(np.float32, "C"), diagonal.astype(np.float32))

    def weights(self, history: Sparse) -> tuple[Float32, Sparse]:
        """Each user's weights on the common terms, and on the rare ones."""
        counts = sparse_matmul(history, self.terms)
        return matmul(self._common(counts), self.inverse), scaled_columns(counts, self.diagonal)

    def scores(self, weights: tuple[Float32, Sparse], cells: Sparse) -> tuple[Array, Array]:
        """What the common and the rare terms predict at the stored cells of a (users, items) matrix."""
        (common, rare), rows = weights, cell_rows(cells)
        own = self._common(take_rows(self.terms, cells.indices))
        by_common = row_sums(own, own.data * common[rows[cell_rows(own)], own.indices])
        return without_noise(by_common), paired_dots(rare, self.terms, rows, cells.indices)

    def check(self) -> None:
        require(self.diagonal.shape == self.terms.shape[1:], "terms")

    def _common(self, matrix: Sparse) -> Sparse:
        some = filter_cells(matrix, matrix.indices < len(self.inverse))
        return from_rows(some.indptr, some.indices, some.data, len(self.inverse))


@dataclass(frozen=True)
class NewItems(Component):
    NAME = "new items"
    FEATURES = (
        _new("is new", monotone=False),
        _new("is stale", monotone=False),
        _new("new, freshness", prior=0.3),
        _new("new, popularity", prior=0.3),
        _new("new, own taste", prior=0.3),
        _new("new, own broad taste"),
        _new("new, predicted taste", prior=0.1),
        _new("new, common terms", prior=0.3),
        _new("new, rare terms", prior=0.1),
        _new("new, own content", prior=0.3),
    )

    is_new: Bool  # (items,) It has content or is fresh, and has too few viewers and dislikes.
    vectors: Float32  # (items, dimensions): the embedding that a new item's content predicts, and else 0.
    popularity: Float32  # (items,) Likewise, its share of the users.
    term_ridge: TermRidge
    shortlist: Shortlist  # The most promising new items,
    latest: Shortlist  # those of them that are fresh,
    postings: Sparse  # and (terms, items) those of each term.

    @classmethod
    def tune(cls, context: Context) -> dict[str, float]:
        """The ridge's penalty for each kind of content, chosen on held-out items."""
        known = context.popularity.eligible.astype(np.float32)
        return choose_penalties(context.content, None, _targets(context), known)

    @classmethod
    def build(cls, context: Context) -> Self:
        blocks, known, tuned = context.content, context.popularity.eligible, context.tuned[cls.NAME]
        freshness = context.component(Content).freshness
        is_fresh = freshness > SETTINGS.fresh
        is_new = (described(blocks) | is_fresh) & ~known & (known_counts(context.all_users.disliked) == 0)
        penalties = {
            name: tuned.get(name, SETTINGS.untuned_penalty) for name, one in blocks.items() if one.nnz
        }
        ridge = Ridge.fit(blocks, None, _targets(context), known.astype(np.float32), penalties)
        predicted = ridge.predict(blocks) * is_new[:, None]
        vectors, popularity = (
            np.ascontiguousarray(predicted[:, 1:]),
            np.square(np.maximum(predicted[:, 0], 0)),
        )
        promise = (popularity + 1e-9) * (1 + 100 * freshness) * is_new
        best = np.argsort(-promise, kind="stable")[: min(SETTINGS.shortlist, int(is_new.sum()))]
        term_ridge = TermRidge.fit(terms_of(blocks), known)
        new_terms = filter_cells(term_ridge.terms, is_new[cell_rows(term_ridge.terms)])
        postings = largest(canonical(scaled_rows(new_terms, promise**0.25).T), SETTINGS.items_per_term)
        shortlist, latest = (Shortlist.build(some, vectors) for some in (best, best[is_fresh[best]]))
        return cls(is_new, vectors, popularity, term_ridge, shortlist, latest, postings)

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Sparse]:
        if not len(self.shortlist.items):
            return
        has_others = np.count_nonzero(item_filter.allowed & ~self.is_new) > SETTINGS.candidates_among_new
        count = SETTINGS.candidates if has_others else SETTINGS.candidates_among_new
        embeddings = request.context.component(ItemEmbeddings)
        taste = request.once(embeddings.own) + request.once(embeddings.predicted) * request.is_cold
        yield self.shortlist.best(taste, item_filter, count)
        yield self.latest.best(taste, item_filter, SETTINGS.fresh_candidates)
        _, rare = request.once(self._term_weights)
        yield best_products(largest(rare, SETTINGS.terms_looked_up), self.postings, item_filter, count)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        if not (is_new := self.is_new[candidates.indices]).any():
            return {}
        new, context = filter_cells(candidates, is_new), request.context
        embeddings, content = context.component(ItemEmbeddings), context.component(Content)
        own = request.once(embeddings.own)
        tastes = [own, own * embeddings.importance, request.once(embeddings.predicted)]
        found = (
            np.ones(new.nnz),
            content.freshness[new.indices] <= SETTINGS.fresh,
            content.freshness[new.indices],
            self.popularity[new.indices],
            *without_noise(cell_dots(tastes, self.vectors, new)),
            *self.term_ridge.scores(request.once(self._term_weights), new),
            *without_noise(cell_dots([request.once(content.own)], content.vectors, new)),
        )
        values = np.zeros((len(found), candidates.nnz), np.float32)
        values[:, is_new] = found
        return {feature.name: row for feature, row in zip(self.FEATURES, values, strict=True)}

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        how = "speaks for it" if parts.get("new item", 0) > 0 else "does not make up for that"
        return {"new item": f"too few have watched it to go by, and its content {how}"}

    def fits(self, users: int, items: int) -> bool:
        terms, by_item = self.term_ridge.terms, (self.is_new, self.vectors, self.popularity)
        shapes = {len(one) for one in by_item} == {items} == {terms.shape[0]}
        return (
            shapes
            and self.postings.shape == terms.shape[::-1]
            and within(np.r_[self.shortlist.items, self.latest.items], items)
        )

    def _term_weights(self, request: Request) -> tuple[Float32, Sparse]:
        history = request.last_items
        is_known = request.context.popularity.eligible[history.indices]
        return self.term_ridge.weights(l2_normalize(with_values(history, is_known)))


def _targets(context: Context) -> Float32:
    """(items, 1 + dimensions): the root of each item's popularity, and its embedding."""
    return np.column_stack([np.sqrt(context.popularity.shares), context.item_svd[0]])
