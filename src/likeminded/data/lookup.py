"""The rows of ids that are in a Python list, at under a microsecond each."""

from collections.abc import Iterable
from itertools import accumulate

import numpy as np

from likeminded.core.arrays import NOBODY, Int32
from likeminded.core.kernels.texts import find_texts
from likeminded.data.evidence import Vocabulary


def rows_of(ids: Iterable[str], known: Vocabulary) -> Int32:
    """The row of each clean id, or `NOBODY`."""
    encoded = list(map(str.encode, ids))
    starts = np.array(list(accumulate(map(len, encoded), initial=0)), np.int64)
    rows, utf8 = np.empty(len(encoded), np.int32), known.utf8.view()
    utf8.setflags(write=False)  # Some are and some are not, and the kernel would be compiled for each.
    find_texts(utf8, known.starts, b"".join(encoded), starts, rows)
    return rows


def unknown_among(ids: Iterable[str], known: Vocabulary) -> list[str]:
    """The distinct clean ids that have no row, in order."""
    distinct = dict.fromkeys(ids)
    return [
        one for one, row in zip(distinct, rows_of(distinct, known).tolist(), strict=True) if row == NOBODY
    ]
