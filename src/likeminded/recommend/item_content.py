"""What describes the items, as matrices: tags, title words, attribute segments and given vectors."""

from collections.abc import Mapping

import numpy as np
import polars as pl
import scipy.sparse as sp

from likeminded.core.arrays import (
    Bool,
    Float32,
    Sparse,
    canonical,
    column_sizes,
    filter_cells,
    indicator,
    row_sizes,
    unit_rows,
    with_values,
    without_noise,
)
from likeminded.core.ranking import among_largest
from likeminded.data.evidence import Evidence
from likeminded.data.user_matrices import as_matrix
from likeminded.data.vocabulary import Vocabulary
from likeminded.similarity.graph import Segments, segment_shares

_MOST_TERMS = 64
"""Of an item's tags, and of its title's words, the most common count."""

_VECTOR_DIMENSIONS = 32


def content_blocks(evidence: Evidence) -> dict[str, Sparse]:
    """What describes the items, as a matrix for each kind with a row for each item."""
    count = len(evidence.items)
    words = pl.DataFrame({"word": evidence.given_titles}).with_row_index()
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
            block, (sizes > 1) & among_largest(with_values(block, sizes), _MOST_TERMS)
        )
    return blocks | {"vectors": canonical(_reduced(evidence.item_vectors, count))}


def terms_of(blocks: Mapping[str, Sparse]) -> Sparse:
    """(items, terms): the tags, words and attribute segments, side by side."""
    return canonical(sp.hstack([blocks[name] for name in ("tags", "words", "attributes")], "csr"))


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
    return unit_rows(without_noise(units @ axes[:, -_VECTOR_DIMENSIONS:].astype(np.float32)))
