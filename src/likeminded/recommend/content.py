"""Content: an item's tags, title words, attributes and vector. It is all that is known of a new item.

A ridge regression from content predicts the embedding and the popularity that a new item will have. An item
with one viewer counts as new, since that viewer's history may not speak for it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from likeminded.core.arrays import (
    Array,
    Bool,
    Float32,
    Int32,
    Sparse,
    canonical,
    cell_rows,
    column_sizes,
    filter_cells,
    indicator,
    l1_normalize,
    l2_normalize,
    places_of,
    row_sizes,
    row_sums,
    scaled_columns,
    scaled_rows,
    take_rows,
    unit_rows,
    with_columns,
    with_values,
    within,
    without_noise,
)
from likeminded.core.products import cell_dots, matmul, paired_dots, sparse_matmul
from likeminded.core.ranker import Feature
from likeminded.core.ranking import among_largest, largest
from likeminded.core.threads import cached
from likeminded.data.evidence import Evidence, Vocabulary
from likeminded.data.periods import DAY, Periods
from likeminded.data.query import ItemFilter
from likeminded.data.user_matrices import as_matrix
from likeminded.recommend.component import Component, Context, Request, Shortlist, best_products, known_counts
from likeminded.recommend.embeddings import ItemEmbeddings
from likeminded.similarity.embeddings import Ridge, choose_penalties
from likeminded.similarity.graph import Segments, segment_shares
from likeminded.similarity.reasons import shared_tags


@dataclass(frozen=True)
class ContentSettings:
    most_terms: int = 64
    """Of an item's tags, and of its title's words, the most common count."""

    vector_dimensions: int = 32
    common_terms: int = 512
    prior_items: float = 30.0
    """A user's share of the items with a term is shrunk as if this many more had it."""

    shortlist: int = 2000
    items_per_term: int = 100
    terms_looked_up: int = 20
    candidates: int = 6
    lately: float = 5.0


SETTINGS = ContentSettings()
_new = partial(Feature, reason="new item", needs_support=False)


@dataclass(frozen=True)
class Content(Component):
    NAME = "content"
    FEATURES = (
        Feature("own tags", "own tags", prior=0.1, needs_support=False),
        Feature("own tags, lately", "own tags", needs_support=False),
        Feature("own vectors", "own tags", prior=0.1, needs_support=False),
        Feature("unlike disliked tags", "disliked tags", prior=0.1, needs_support=False),
        _new("is new", monotone=False),
        _new("new, popularity", prior=0.3),
        _new("new, own taste", prior=0.3),
        _new("new, own broad taste"),
        _new("new, predicted taste", prior=0.1),
        _new("new, own terms", prior=0.3),
        _new("new, own rare terms", prior=0.1),
        _new("new, own tags", prior=0.3),
        _new("new, own vectors", prior=0.3),
        Feature("freshness", "freshness", needs_support=False),
    )

    terms: Sparse  # (items, terms): its tags, title words and attribute segments that another item has too.
    inverse_sizes: Float32
    common: Int32
    inverse: Float32
    vectors: Float32  # (items, dimensions): the given vectors, centred, in few dimensions, of length 1 or 0.
    is_new: Bool
    predicted: Float32  # (items, dimensions): a new item's embedding, and 0 for the others.
    popularity: Float32  # (items,) Likewise, its share of the users.
    freshness: Float32  # (items,) 1 when published, and falling with the days since. 0 if not known.
    shortlist: Shortlist  # Of new items.
    postings: Sparse  # (terms, items): the most promising new items with each term.

    @classmethod
    def tune(cls, context: Context) -> dict[str, float]:
        """The ridge's penalty for each kind of content, chosen on held-out items."""
        blocks, targets = content_blocks(context.evidence), _targets(context, context.item_svd[0])
        return choose_penalties(blocks, None, targets, context.popularity.eligible.astype(np.float32))

    @classmethod
    def build(cls, context: Context) -> Self:
        evidence, known = context.evidence, context.popularity.eligible
        blocks, targets = content_blocks(evidence), _targets(context, context.item_svd[0])
        terms = canonical(sp.hstack([blocks[name] for name in ("tags", "words", "attributes")], "csr"))
        is_new = described(blocks) & ~known & (known_counts(context.all_users.disliked) == 0)
        penalties = {name: context.tuned[cls.NAME].get(name, 10.0) for name, one in blocks.items() if one.nnz}
        predicted = np.zeros_like(targets)
        if is_new.any():
            ridge = Ridge.fit(blocks, None, targets, known.astype(np.float32), penalties)
            predicted = ridge.predict(blocks) * is_new[:, None]
        vectors, popularity = (
            np.ascontiguousarray(predicted[:, 1:]),
            np.square(np.maximum(predicted[:, 0], 0)),
        )
        freshness = _freshness(evidence, context.periods)
        promise = (popularity + 1e-9) * (1 + 100 * freshness) * is_new
        best = np.argsort(-promise, kind="stable")[: min(SETTINGS.shortlist, int(is_new.sum()))]
        postings = canonical(scaled_rows(filter_cells(terms, is_new[cell_rows(terms)]), promise**0.25).T)
        seen_terms = filter_cells(terms, known[cell_rows(terms)])
        counts = column_sizes(seen_terms)
        common = np.sort(np.argsort(-counts, kind="stable")[: SETTINGS.common_terms]).astype(np.int32)
        head = with_columns(seen_terms, places_of(common, len(counts)), len(common))
        inverse = np.linalg.inv(
            (head.T @ head).toarray() + SETTINGS.prior_items * np.eye(len(common))
        ).astype(np.float32)
        sizes = (1 / (counts + SETTINGS.prior_items)).astype(np.float32)
        sizes[common] = 0
        return cls(
            terms=terms,
            inverse_sizes=sizes,
            common=common,
            inverse=inverse,
            vectors=blocks["vectors"].toarray(),
            is_new=is_new,
            predicted=vectors,
            popularity=popularity,
            freshness=freshness,
            shortlist=Shortlist.build(best, vectors),
            postings=largest(postings, SETTINGS.items_per_term),
        )

    def candidates(self, request: Request, item_filter: ItemFilter) -> Iterator[Sparse]:
        if not len(self.shortlist.items):
            return
        # Where mostly new items are allowed, they are all that there is to choose from.
        is_mostly_new = 2 * np.count_nonzero(self.is_new & item_filter.allowed) > 1.9 * np.count_nonzero(
            item_filter.allowed
        )
        count = SETTINGS.candidates * (15 if is_mostly_new else 1)
        embeddings = request.context.component(ItemEmbeddings)
        taste = request.once(embeddings.own) + request.once(embeddings.predicted) * request.is_cold
        yield self.shortlist.best(taste, item_filter, count)
        keys = largest(request.once(self._shares)[0], SETTINGS.terms_looked_up)
        yield best_products(keys, self.postings, item_filter, count)

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        items, rows, history = candidates.indices, cell_rows(candidates), request.last_items
        values: dict[str, Array] = {"freshness": self.freshness[items]}
        if self.terms.nnz:
            profiles = {"own tags": history, "unlike disliked tags": request.dislikes}
            if request.users.is_dated:
                profiles["own tags, lately"] = with_values(history, request.lately(SETTINGS.lately))
            for name, own in profiles.items():
                if own.nnz:
                    profile = l2_normalize(sparse_matmul(own, self._units))
                    values[name] = paired_dots(profile, self._units, rows, items) * (
                        -1 if "unlike" in name else 1
                    )
        if self.vectors.shape[1]:
            own = (
                matmul(l1_normalize(history), self.vectors)
                - matmul(l1_normalize(request.dislikes), self.vectors) / 2
            )
            values["own vectors"] = without_noise(cell_dots([own], self.vectors, candidates)[0])
        if not (is_new := self.is_new[items]).any():
            return values
        embeddings, new = request.context.component(ItemEmbeddings), filter_cells(candidates, is_new)
        own = request.once(embeddings.own)
        tastes = {
            "own taste": own,
            "own broad taste": own * embeddings.importance,
            "predicted taste": request.once(embeddings.predicted),
        }
        found = dict(
            zip(tastes, without_noise(cell_dots(list(tastes.values()), self.predicted, new)), strict=True)
        )
        rare, common = request.once(self._shares)
        found["own rare terms"] = paired_dots(rare, self.terms, rows[is_new], new.indices)
        own_terms = with_columns(
            take_rows(self.terms, new.indices), places_of(self.common, rare.shape[1]), len(self.common)
        )
        found["own terms"] = row_sums(
            own_terms, own_terms.data * common[rows[is_new][cell_rows(own_terms)], own_terms.indices]
        )
        found |= {name: values[name][is_new] for name in ("own tags", "own vectors") if name in values}
        for name, some in found.items():
            values[f"new, {name}"] = np.zeros(len(items), np.float32)
            values[f"new, {name}"][is_new] = some
        return values | {"is new": is_new, "new, popularity": self.popularity[items]}

    def details(self, request: Request, item_row: int, parts: Mapping[str, float]) -> dict[str, str]:
        evidence, details = request.context.evidence, {"freshness": "by when it was published"}
        tags = self._units[[item_row], : len(evidence.tags)]
        for reason, own, whose in (
            ("own tags", request.last_items, "watched"),
            ("disliked tags", request.dislikes, "disliked"),
        ):
            shared = shared_tags((own @ self._units).toarray()[0], tags, evidence.tags.series)
            if own.nnz:
                details[reason] = (
                    f"shares {shared} with what they {whose}"
                    if shared
                    else f"its description is like that of what they {whose}"
                )
        if parts.get("own tags", 0) < 0:
            details["own tags"] = "its description is unlike that of what they watched"
        how = "suits" if parts.get("new item", 0) > 0 else "does not speak for it with"
        details["new item"] = f"too few have watched it to go by, and its description {how} them"
        return details

    def fits(self, users: int, items: int) -> bool:
        by_item = (self.terms, self.vectors, self.is_new, self.predicted, self.popularity, self.freshness)
        shapes = {one.shape[0] for one in by_item} == {items} and self.postings.shape == self.terms.shape[
            ::-1
        ]
        return shapes and within(self.shortlist.items, items)

    def _shares(self, request: Request) -> Sparse:
        """(users, terms): about the share of the items with each term that the user has."""
        history = request.last_items
        history = l2_normalize(with_values(history, request.context.popularity.eligible[history.indices]))
        counts = sparse_matmul(history, self.terms)
        return scaled_columns(counts, self.inverse_sizes), matmul(
            with_columns(counts, places_of(self.common, counts.shape[1]), len(self.common)), self.inverse
        )

    @cached
    def _units(self) -> Sparse:
        """The terms by rarity, in rows of length 1."""
        rarity = np.log((self.terms.shape[0] + 1) / np.maximum(column_sizes(self.terms), 1))
        return l2_normalize(scaled_columns(self.terms, rarity))


def content_blocks(evidence: Evidence) -> dict[str, Sparse]:
    """What describes the items, as a matrix for each kind with a row for each item."""
    count = len(evidence.items)
    words = pl.DataFrame({"word": evidence.titles.series}).with_row_index()
    words = (
        words.with_columns(pl.col("word").str.to_lowercase().str.extract_all(r"\w\w+"))
        .explode("word", empty_as_null=False)
        .drop_nulls()
    )
    vocabulary, (codes,) = Vocabulary.encode([words["word"]])
    attributes = np.array([one.values for one in evidence.item_attributes], np.float32).reshape(-1, count).T
    blocks = {
        "tags": as_matrix(evidence.item_tags, count, len(evidence.tags)),
        "words": indicator(words["index"].to_numpy(), codes, (count, len(vocabulary))),
        "attributes": segment_shares(
            tuple(map(Segments.from_attribute, evidence.item_attributes)), attributes
        ),
    }
    for name, block in blocks.items():
        sizes = column_sizes(block)[block.indices]  # A term of one item says nothing about any other.
        blocks[name] = filter_cells(
            block, (sizes > 1) & among_largest(with_values(block, sizes), SETTINGS.most_terms)
        )
    return blocks | {"vectors": canonical(_reduced(evidence.item_vectors, count))}


def described(blocks: Mapping[str, Sparse]) -> Bool:
    """Which items have any content."""
    return np.asarray(sum(row_sizes(block) for block in blocks.values())) > 0


def _reduced(vectors: Float32 | None, count: int) -> Float32:
    """The directions of the vectors, along their leading principal components."""
    if vectors is None or not (given := vectors.any(axis=1)).any():
        return np.zeros((count, 0), np.float32)
    units = unit_rows(vectors)
    units[given] -= units[given].mean(axis=0)
    _, axes = np.linalg.eigh((units.T @ units).astype(np.float64))
    return unit_rows(without_noise(units @ axes[:, -SETTINGS.vector_dimensions :].astype(np.float32)))


def _targets(context: Context, item_vectors: Float32) -> Float32:
    """(items, 1 + dimensions): the root of each item's popularity, and its embedding."""
    return np.column_stack([np.sqrt(context.popularity.shares), item_vectors])


def _freshness(evidence: Evidence, periods: Periods) -> Float32:
    if evidence.published is None or np.isnan(evidence.published).all():
        return np.zeros(len(evidence.items), np.float32)
    now = np.nanmax(evidence.published) if periods.as_of is None else periods.as_of
    return np.nan_to_num((1 + np.abs(now - evidence.published) / DAY) ** -0.5).astype(np.float32)
