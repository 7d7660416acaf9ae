"""Section 3: how many tags users hold, and how many users hold a tag (fig. 1)."""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln

from likeminded.arrays import Array, Float64, Sparse, cell_rows, row_sizes
from likeminded.studying.bands import Bands
from likeminded.studying.cohort import Cohort
from likeminded.studying.entries import Entry, Figure, Omission, Row

_RANKS = 24


def tag_counts(cohort: Cohort) -> Iterator[Entry]:
    if cohort.world.evidence.item_tags is None:
        yield Omission("tags", "An item_tags table would bring PTP and RTP. Here each item is its own tag.")
    sizes, each = row_sizes(cohort.held), cohort.each
    bands, everyone = Bands.widening(sizes), each.only().sums(np.ones(len(cohort)))
    cells = each.cells(bands.codes(sizes), len(bands))
    shares = cells.figures(cells.sums(np.ones(len(cohort))) / everyone)
    yield from (
        Row("tags_per_user", (band,), share) for band, share in zip(bands.labels, shares, strict=True)
    )


def tag_ranks(cohort: Cohort) -> Iterator[Entry]:
    """The share of users who hold the tag of each rank. Tags are not named."""
    holders, users = _holders(cohort, np.arange(len(cohort)))
    order = np.argsort(-holders[0], kind="stable")
    for rank in np.unique(np.geomspace(1, len(order), _RANKS).round().astype(int)) if len(order) else ():
        counts = holders[:, order[rank - 1]]
        yield Row("tag_popularity", (int(rank),), Figure(counts / users, int(counts[0]), None))


def breadth(cohort: Cohort, members: Array, size: int) -> Figure:
    """How many different tags `size` of the members hold between them, over all ways to choose those."""
    holders, users = _holders(cohort, members)
    counts = []
    for held, count in zip(holders, users, strict=True):
        without = np.arange(count + 1)  # Of the members, how many lack a tag.
        ways = gammaln(without + 1) - gammaln(np.maximum(without - size, 0) + 1)
        missed = np.where(without < size, 0, np.exp(ways - ways[-1]))
        counts.append(np.sum(1 - missed[count - held]) if count >= size else np.nan)
    return Figure(np.array(counts, float), len(members), None, (0.0, np.inf))


def _holders(cohort: Cohort, members: Array) -> tuple[Array, Array]:
    """In each replicate, how many members hold each tag that any of them does, and how many there are."""
    held: Sparse = cohort.held[members]
    groups, count = cohort.groups[members], cohort.each.group_count
    tags, columns = np.unique(held.indices, return_inverse=True)
    by_group = np.bincount(
        groups[cell_rows(held)] * np.int64(len(tags)) + columns, minlength=count * len(tags)
    )
    return _replicates(by_group.reshape(count, -1)), _replicates(np.bincount(groups, minlength=count))


def _replicates(by_group: Array) -> Float64:
    total = by_group.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_group])
