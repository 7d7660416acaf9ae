"""How good recommended lists are: the paper's metrics (section 6.2), NDCG and coverage."""

import numpy as np

from likeminded.arrays import Array, Float64, Sparse, column_sizes, row_sizes, row_sums, tidy
from likeminded.validation.intervals import sum_replicates


def list_metrics(ranks: Sparse, truth: Sparse, k: int, catalogue: int) -> dict[str, Float64]:
    """The replicates of each metric, leaving out one user at a time.

    Both matrices are (users, items). `ranks` holds each listed item's rank, from 1 to k. `truth` holds 1 for
    what the user went on to view, which is never nothing. Coverage is a share of `catalogue` items.
    """
    found = tidy(ranks.multiply(truth))
    hits, listed, wanted = (sum_replicates(row_sizes(matrix)) for matrix in (found, ranks, truth))
    users = sum_replicates(np.ones(truth.shape[0]))
    ideal = np.cumsum(_discount(np.arange(1, k + 1)))[np.minimum(row_sizes(truth), k) - 1]
    lists_per_item = column_sizes(ranks)
    other_lists = lists_per_item[ranks.indices] - 1
    items = sum_replicates(row_sums(ranks, other_lists == 0), int(np.count_nonzero(lists_per_item)))
    overlaps = sum_replicates(row_sums(ranks, other_lists), other_lists.sum() / 2)
    return {
        "ndcg": sum_replicates(row_sums(found, _discount(found.data)) / ideal) / users,
        "precision": hits / np.maximum(listed, 1),
        "recall": hits / wanted,
        "f_measure": 2 * hits / (listed + wanted),
        "coverage": items / catalogue,
        # The paper's formula has no k, but its table lies between 0 and 1 for every list length.
        "diversification": 1 - 2 * overlaps / (k * users * (users - 1)),
    }


def _discount(ranks: Array) -> Float64:
    return np.asarray(1 / np.log2(ranks.astype(np.float64) + 1))
