"""The peers of split.py and, as a script, their part of scale.py.

A fitted peer is a function of users, their rows of items to leave out, and k. It gives items and scores.
In scale.py, reading the data is left out of the peers' times, though not out of ours.
"""

import argparse
import json
import time

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

import likeminded as lm
from likeminded.data.periods import Periods, cut
from likeminded.data.user_matrices import UserMatrices, as_matrix
from likeminded.similarity.graph import Segments, segment_shares

EPOCHS = 20
USERS = 100_000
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


def lightfm(evidence, all_users, options):
    """WARP at its default 10 components, with ids, attributes, groups, links and tags as features."""
    from lightfm import LightFM

    users, items = all_users.seen.shape
    attributes = segment_shares(
        tuple(map(Segments.from_attribute, evidence.attributes)), all_users.attributes
    )
    features = {
        "user_features": [sp.eye(users), attributes, all_users.groups, all_users.contacts],
        "item_features": [sp.eye(items), as_matrix(evidence.item_tags, items, len(evidence.tags))],
    }
    features = {name: sp.csr_matrix(sp.hstack(parts), dtype=np.float32) for name, parts in features.items()}
    seen, start = sp.coo_matrix(all_users.seen), time.perf_counter()
    LightFM(loss="warp").fit(seen, **features, epochs=options.epochs_timed, num_threads=options.threads)
    return {f"seconds for {EPOCHS} epochs": (time.perf_counter() - start) * EPOCHS / options.epochs_timed}


def als(evidence, all_users, options):
    """Batch `recommend` with 64 factors. One iteration of fitting is enough for that to be timed."""
    seen = sp.csr_matrix(all_users.seen)
    recommend = fit_als(seen, options.threads, factors=64, iterations=1)
    users, start = np.random.default_rng(0).permutation(len(all_users))[:USERS], time.perf_counter()
    with threadpool_limits(options.threads, "blas"):
        for batch in np.split(users, range(BATCH, len(users), BATCH)):
            recommend(batch, seen[batch], 10)
    return {"users a second": len(users) / (time.perf_counter() - start)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["lightfm", "als"])
    parser.add_argument("data")
    for name in "--threads", "--epochs-timed":
        parser.add_argument(name, type=int)
    options = parser.parse_args()
    evidence, periods = cut(lm.Dataset.read(options.data), Periods())
    print(
        json.dumps(
            {"lightfm": lightfm, "als": als}[options.peer](
                evidence, UserMatrices.build(evidence, periods), options
            )
        )
    )
