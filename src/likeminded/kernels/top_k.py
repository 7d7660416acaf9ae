"""The best k of many scores."""

import numpy as np

from likeminded.arrays import Float32, Int64
from likeminded.kernels.runtime import inlined, kernel


@inlined
def _worse(scores: Float32, a: int, b: int) -> bool:
    return bool(scores[a] < scores[b] or (scores[a] == scores[b] and a > b))


@kernel
def _sink(scores: Float32, heap: Int64, size: int, cell: int) -> None:
    """Put `cell` in place of the root of a heap that keeps its worst cell on top."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _worse(scores, heap[child + 1], heap[child]):
            child += 1
        if not _worse(scores, heap[child], cell):
            break
        heap[at] = heap[child]
        at = child
    heap[at] = cell


@kernel
def top_k(scores: Float32, starts: Int64, k: int) -> tuple[Int64, Int64]:
    """The best cells of each list `scores[starts[i]:starts[i + 1]]`, best first, and where each list begins.

    Of equal scores the earlier cell wins. A score of minus infinity is never chosen.
    """
    lists = len(starts) - 1
    best = np.empty(min(len(scores), lists * k), np.int64)
    ends = np.zeros(lists + 1, np.int64)
    for row in range(lists):
        heap = best[ends[row] :]
        size, floor = 0, -np.inf
        for cell in range(starts[row], starts[row + 1]):
            if not scores[cell] > floor:
                continue
            if size == k:
                _sink(scores, heap, size, cell)
            else:
                at = size
                while at > 0 and _worse(scores, cell, heap[(at - 1) // 2]):
                    heap[at] = heap[(at - 1) // 2]
                    at = (at - 1) // 2
                heap[at] = cell
                size += 1
            if size == k:
                floor = scores[heap[0]]
        for last in range(size - 1, 0, -1):
            worst = heap[0]
            _sink(scores, heap, last, heap[last])
            heap[last] = worst
        ends[row + 1] = ends[row] + size
    return best[: ends[lists]], ends
