"""Finding texts among sorted ones. Text number i of a set is `utf8[starts[i]:starts[i + 1]]`."""

import numpy as np

from likeminded.core.arrays import NOBODY, Int32, Int64, UInt8
from likeminded.core.kernels import kernel


@kernel
def find_texts(utf8: UInt8, starts: Int64, wanted: UInt8, wanted_starts: Int64, rows: Int32) -> None:
    """Put in `rows` the number of each wanted text among the sorted ones, or `NOBODY`."""
    for place in range(len(rows)):
        first = wanted_starts[place]
        length = wanted_starts[place + 1] - first
        low, high = 0, len(starts) - 1
        rows[place] = NOBODY
        while low < high:
            middle = (low + high) // 2
            start = starts[middle]
            own_length = starts[middle + 1] - start
            at = 0
            while at < length and at < own_length and utf8[start + at] == wanted[first + at]:
                at += 1
            if at == length and at == own_length:
                rows[place] = middle
                break
            if at == own_length or (at < length and utf8[start + at] < wanted[first + at]):
                low = middle + 1
            else:
                high = middle


@kernel
def take_texts(utf8: UInt8, starts: Int64, rows: Int32, ends: Int64) -> UInt8:
    """The bytes of the texts in these rows, end to end. `ends` is filled with their `starts`."""
    ends[0] = 0
    for at in range(len(rows)):
        ends[at + 1] = ends[at] + starts[rows[at] + 1] - starts[rows[at]]
    taken = np.empty(ends[-1], np.uint8)
    for at in range(len(rows)):
        first, start = ends[at], starts[rows[at]]
        for byte in range(ends[at + 1] - first):
            taken[np.uint64(first + byte)] = utf8[np.uint64(start + byte)]
    return taken
