"""The peers of split.py and sweep.py.

A fitted peer is a function of users, their rows of items to leave out, and k. It gives items and scores.
"""

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

BATCH = 1000


def fit_als(history, threads, factors, alpha=1.0, l2=0.01, iterations=15):
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            factors, l2, alpha, iterations=iterations, num_threads=threads, random_state=0
        )
        model.fit(history, show_progress=False)
    return model.recommend


def fit_ease(history, l2):
    """As published (Steck 2019), in the memory of one dense matrix."""
    count, by_item = history.shape[1], history.T.tocsr()
    gram, blocks = np.empty((count, count), np.float32), range(0, count, BATCH)
    for at in blocks:
        gram[at : at + BATCH] = (by_item[at : at + BATCH] @ history).toarray()
    gram[np.diag_indices(count)] += l2
    factor, failed = lapack.spotrf(gram.T, overwrite_a=True)
    if failed:
        raise ValueError(f"EASE needs a penalty above {l2}")
    weights = lapack.spotri(factor, overwrite_c=True)[0].T
    for at in blocks:  # LAPACK has filled only the lower triangle, and the rest is zero.
        weights[at : at + BATCH, at:] += np.tril(weights[at:, at : at + BATCH], -1).T
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    ties = np.arange(count, dtype=np.float32) * 1e-20  # Where all scores are zero, the first items lead.
    return lambda users, had, k: best(history[users] @ weights - ties, had, k)


def most_popular(users, had, k):
    """For items that are numbered from the most popular."""
    count = min(k + had.getnnz(axis=1).max(), had.shape[1])
    return best(np.tile(-np.arange(count, dtype=np.float32), (len(users), 1)), had, k)


def best(scores, had, k):
    """`scores` may cover only the first items."""
    scores[had[:, : scores.shape[1]].nonzero()] = -np.inf
    items = np.argpartition(-scores, min(k, scores.shape[1]) - 1)[:, :k]
    items = np.take_along_axis(items, np.argsort(-np.take_along_axis(scores, items, 1)), 1)
    return items, np.take_along_axis(scores, items, 1)
