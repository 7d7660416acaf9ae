"""The search by measured similarity: the largest cosines between recent profiles."""

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
    Int32,
    Sparse,
    cell_keys,
    cell_rows,
    column_sizes,
    filter_cells,
    places_of,
    starts_of,
    transposed,
)
from likeminded.core.errors import require
from likeminded.core.kernels import csr
from likeminded.core.kernels.cosines import GROUP, TILE, Viewers, largest_cosines
from likeminded.core.ranking import Ranked
from likeminded.core.threads import aligned_zeros

_COMMON_SHARE = 1 / 16
"""A key that this share of users hold has a dense row, at most eight times the size of its postings."""


def viewers_of(profiles: Sparse) -> Viewers:
    """Lay (users, keys) unit profiles out for `most_similar`."""
    count, width = profiles.shape
    common = np.flatnonzero(column_sizes(profiles) > _COMMON_SHARE * count)
    dense_rows, tiles = places_of(common, width), -(-count // TILE)
    is_rare = dense_rows[profiles.indices] == NOBODY
    cells = filter_cells(profiles, ~is_rare)
    dense, users = aligned_zeros(tiles * len(common), TILE).reshape(tiles, len(common), TILE), cell_rows(cells)
    dense[users // TILE, dense_rows[cells.indices], users % TILE] = cells.data
    return Viewers(dense_rows, dense, csr(transposed(filter_cells(profiles, is_rare))), count)


def most_similar(units: Sparse, selves: Int32, viewers: Viewers, k: int) -> Ranked:
    """For each of (targets, keys) unit profiles, the k best places among the viewers, but for `selves`."""
    require(units.shape == (len(selves), len(viewers.dense_rows)), "features")
    groups, owners = np.divmod(cell_rows(units), np.int32(GROUP))
    order = np.argsort(cell_keys(groups, units.indices))
    group_starts = np.append(units.indptr[:-1:GROUP], units.indptr[-1:])
    terms, k = (group_starts, units.indices[order], units.data[order]), max(min(k, viewers.users), 1)
    entries = largest_cosines(terms, owners[order], selves, viewers, k, aligned_zeros(GROUP, TILE))
    entries = np.sort(entries, axis=1)[:, ::-1]
    starts, entries = starts_of(np.count_nonzero(entries, axis=1)), entries[entries > 0]
    scores = ((entries >> 32) - 1).astype(np.uint32).view(np.float32)
    return Ranked(starts, (~entries).astype(np.int32), scores)
