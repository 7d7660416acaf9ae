"""Which pairs are looked at: all of a kind where they are few enough, and otherwise an even draw."""

import numpy as np
import scipy.sparse as sp

from likeminded.arrays import Array, Int32, Sparse, row_sizes, tidy
from likeminded.products import paired_dots
from likeminded.studying.samples import Sample


def some(total: int, most: int, rng: np.random.Generator) -> Array:
    """Up to `most` different numbers below `total`, in order."""
    return np.sort(rng.choice(total, min(total, most), replace=False, shuffle=False))


def any_pairs(groups: Int32, most: int, rng: np.random.Generator) -> Sample:
    """Different pairs of different users, none of them also the other way round."""
    count = len(groups)
    total = count * (count - 1) // 2
    # Around a circle, each user is paired with the half that follows them.
    steps, first = np.divmod(some(total, most, rng), count)
    order = np.argsort(first, kind="stable")
    first, second = first[order], (first + steps + 1)[order] % count
    return Sample.of(groups, first, second, total / max(len(first), 1))


def linked_pairs(groups: Int32, links: Sparse, most: int, rng: np.random.Generator) -> Sample:
    """Pairs with a link in either direction. Whoever has more links comes first, so a hub is on one side."""
    both = tidy(links + links.T)
    first, second = sp.triu(both, 1).coords
    chosen = some(len(first), most, rng)
    first, second, degrees = first[chosen], second[chosen], row_sizes(both)
    return Sample.of(groups, first, second).turned(degrees[second] > degrees[first])


def by_overlap(anyone: Sample, keys: Sparse, rng: np.random.Generator) -> Sample:
    """A stand-in for `anyone`, with as many pairs again that share a key: a friend, or a group.

    On a large platform, next to no random pair does. Drawing a key and then two of its holders finds a pair
    in proportion to the keys that it shares, which its weight undoes.
    """
    holders = tidy(keys.T)
    sizes = row_sizes(holders).astype(np.int64)
    meetings = sizes * (sizes - 1) / 2
    if anyone.weights[0] == 1 or not meetings.any():
        return anyone
    drawn = rng.choice(len(sizes), len(anyone), p=meetings / meetings.sum())
    one = rng.integers(sizes[drawn])
    two = (one + rng.integers(1, sizes[drawn])) % sizes[drawn]
    ends = np.sort(holders.indices[holders.indptr[drawn] + np.array([one, two])], axis=0).astype(np.int64)
    codes, repeats = np.unique(ends[0] * keys.shape[0] + ends[1], return_counts=True)
    near = Sample.of(anyone.groups, *np.divmod(codes, keys.shape[0]))
    weights = repeats * meetings.sum() / len(anyone) / overlaps(keys, near)
    apart = anyone.where(overlaps(keys, anyone) == 0)
    return Sample.of(
        anyone.groups,
        np.r_[apart.first, near.first],
        np.r_[apart.second, near.second],
        np.r_[apart.weights, weights],
    )


def overlaps(rows: Sparse, sample: Sample) -> Array:
    """The dot product of each pair's two rows."""
    return paired_dots(rows, rows, sample.first, sample.second)
