"""Lossless packing of a long array of numbers into bytes.

The array is cut into blocks of `BLOCK` values. Each is stored as four int64, `is_sorted, base, step, planes`,
and then its planes, each as an int64 length and one Zstandard frame. All numbers are little-endian.

Plane k holds byte k of each value's code, and any higher bytes are 0. A float's code is its bits. An
integer is `base + step * code`, or in a sorted block `base + step * (the sum of the codes so far)`.
"""

import numpy as np
import pyarrow as pa

from likeminded.core.arrays import Array, UInt8
from likeminded.core.errors import require

BLOCK = 1 << 17
_SAMPLE = 64  # Values from which a step is guessed.
_WORD = np.dtype("<i8")


def pack(values: Array) -> UInt8:
    """The bytes for a contiguous array of one dimension."""
    codec, pieces = pa.Codec("zstd", 1), []
    for first in range(0, len(values), BLOCK):
        codes, header = _coded(values[first : first + BLOCK])
        pieces.append(np.array(header, _WORD).view(np.uint8))
        for plane in codes.view(np.uint8).reshape(len(codes), -1).T[: header[-1]]:
            frame = np.frombuffer(codec.compress(plane.copy(), asbytes=True), np.uint8)
            pieces += [np.array([len(frame)], _WORD).view(np.uint8), frame]
    return np.concatenate(pieces)


def unpack(packed: UInt8, dtype: str, count: int) -> Array:
    """The inverse of `pack`."""
    codec, values, end = pa.Codec("zstd"), np.empty(count, dtype), 0

    def read(size: int) -> UInt8:
        nonlocal end
        require(0 <= size <= len(packed) - end, "packed arrays")
        return packed[end : (end := end + size)]

    for first in range(0, count, BLOCK):
        block = values[first : first + BLOCK]
        is_sorted, base, step, planes = read(4 * _WORD.itemsize).view(_WORD).tolist()
        codes = block.view(f"<u{block.itemsize}")
        codes[:] = 0
        for number in range(planes):
            frame = read(read(_WORD.itemsize).view(_WORD).item())
            try:
                plane = np.frombuffer(codec.decompress(frame, len(block), asbytes=True), np.uint8)
            except OSError as error:
                raise ValueError(error) from error
            codes |= np.left_shift(plane, 8 * number, dtype=codes.dtype)
        if is_sorted:
            codes.cumsum(out=codes)
        if step != 1:
            codes *= step
        if base:
            block += base
    return values


def _coded(block: Array) -> tuple[Array, tuple[int, int, int, int]]:
    """A block's codes, and its header. Differences wrap around, and so fit the unsigned type."""
    unsigned = f"<u{block.itemsize}"
    if block.dtype.kind != "i":
        return block.view(unsigned), (False, 0, 1, block.itemsize)
    is_sorted, base = bool((block[1:] >= block[:-1]).all()), block.min()
    codes = (np.diff(block, prepend=base) if is_sorted else block - base).view(unsigned)
    step = int(np.gcd.reduce(codes[:: len(codes) // _SAMPLE + 1]))
    if 1 < step < 2**63 and ((divided := codes // step) * step == codes).all():
        codes = divided
    else:
        step = 1
    return codes, (is_sorted, int(base), step, (int(codes.max()).bit_length() + 7) // 8)
