"""An inverted file: vectors in k-means clusters, so that a search for large dot products reads only a few."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.core.arrays import (
    NOBODY,
    Array,
    Float32,
    Int32,
    Sparse,
    from_rows,
    ones,
    places_in_lists,
    starts_of,
    within,
)
from likeminded.core.errors import require
from likeminded.core.kernels import LANES
from likeminded.core.kernels.clusters import largest_dots
from likeminded.core.products import matmul
from likeminded.core.threads import spans, spread

_CLUSTERS_PER_ROOT = 5
_LEAST_MEAN_SIZE = 64
_LARGEST_SIZE = 512
_SAMPLE_PER_CLUSTER = 20
_LEAST_SAMPLE = 10_000
_STEPS = 3
_VECTORS_PER_JOB = 512


@dataclass(frozen=True)
class Clusters:
    """Vectors by cluster, laid out as `core/kernels/clusters.py` describes."""

    centres: Float32  # (clusters / LANES, dimensions, LANES)
    starts: Int32  # Each cluster's first block.
    blocks: Float32  # (blocks, dimensions, LANES)
    members: Int32  # (blocks * LANES,) The row of each lane's vector.
    count: int  # Of vectors.

    @classmethod
    def build(cls, vectors: Float32, metric: Float32) -> Self:
        """Cluster the rows of `vectors` by the distances between those of `vectors @ metric`."""
        count = len(vectors)
        wanted = min(_CLUSTERS_PER_ROOT * math.isqrt(count), -(-count // _LEAST_MEAN_SIZE))
        order, sizes = k_means(vectors @ metric, wanted, _LARGEST_SIZE)
        means = cluster_means(vectors, order, sizes)
        starts = starts_of(-(-sizes // LANES))
        lanes = np.repeat(starts[:-1] * LANES, sizes) + places_in_lists(sizes)
        members = np.zeros(starts[-1] * LANES, np.int32)
        members[lanes] = order
        centres, blocks = _in_blocks(means, np.arange(len(means))), _in_blocks(vectors[order], lanes)
        return cls(centres, starts.astype(np.int32), blocks, members, count)

    @property
    def dimensions(self) -> int:
        return int(self.blocks.shape[1])

    def best(self, queries: Float32, k: int, reads: int) -> Sparse:
        """(queries, vectors): 1 at about the k largest products, of some `reads` in the best clusters."""
        require(queries.shape[1] == self.dimensions, "vectors")
        clusters = len(self.starts) - 1
        visits = min(math.ceil(clusters * reads / self.count), clusters)
        found = largest_dots(queries, self.centres, self.starts, self.blocks, self.members, visits, k)
        found.sort(axis=1)
        rows = found[is_real := found != NOBODY]
        return from_rows(starts_of(is_real.sum(axis=1)), rows, ones(len(rows)), self.count)

    def check(self) -> None:
        shape = self.dimensions, LANES
        require(self.centres.shape == (-(-(len(self.starts) - 1) // LANES), *shape), "clusters")
        require(np.isnan(self.centres[-1, :, (len(self.starts) - 2) % LANES + 1 :]).all(), "clusters")
        require(self.starts[0] == 0 and (np.diff(self.starts) > 0).all(), "clusters")
        require(self.blocks.shape == (self.starts[-1], *shape), "clusters")
        require(self.members.shape == (len(self.blocks) * LANES,), "clusters")
        require(within(self.members, self.count), "clusters")


def k_means(vectors: Float32, count: int, largest_size: int) -> tuple[Array, Array]:
    """The rows in order of about `count` clusters, and the clusters' sizes. A larger one is cut into parts.

    A few steps on a sample place the centres well enough, and give the same result on any number of threads.
    """
    sample = vectors[
        np.random.default_rng(0).permutation(len(vectors))[: max(_SAMPLE_PER_CLUSTER * count, _LEAST_SAMPLE)]
    ]
    centres = sample[:count]
    for _ in range(_STEPS):
        labels = _nearest(sample, centres)
        centres = cluster_means(sample, np.argsort(labels, kind="stable"), np.bincount(labels))
    labels = _nearest(vectors, centres)
    firsts = np.flatnonzero(places_in_lists(np.bincount(labels)) % largest_size == 0)
    return np.argsort(labels, kind="stable"), np.diff(firsts, append=len(vectors))


def cluster_means(vectors: Float32, order: Array, sizes: Array) -> Float32:
    """(clusters, dimensions), for clusters as `k_means` gives them. An empty one has zeros."""
    shares = (1 / np.maximum(sizes, 1)).repeat(sizes)
    return matmul(from_rows(starts_of(sizes), order, shares, len(vectors)), vectors)


def _nearest(vectors: Float32, centres: Float32) -> Array:
    """The centre that is nearest to each vector."""
    halves = np.square(centres).sum(axis=1) / 2

    def nearest(span: slice) -> Array:
        closeness = vectors[span] @ centres.T
        closeness -= halves
        return np.asarray(closeness.argmax(axis=1))

    return np.concatenate(spread(nearest, spans(len(vectors), _VECTORS_PER_JOB)))


def _in_blocks(vectors: Float32, lanes: Array) -> Float32:
    """(blocks, dimensions, LANES), with each vector in its lane and NaN in the rest. `lanes` rise."""
    blocks = np.full((lanes[-1] // LANES + 1, vectors.shape[1], LANES), np.nan, np.float32)
    blocks[lanes // LANES, :, lanes % LANES] = vectors
    return blocks
