"""The peers' part of scale.py. Reading the data is left out of their times, though not out of ours."""

import argparse
import json
import time

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import likeminded as lm
from likeminded.data.periods import Periods, cut
from likeminded.data.user_matrices import UserMatrices, as_matrix
from likeminded.similarity.graph import Segments, segment_shares

EPOCHS = 20
USERS = 100_000
BATCH = 1000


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
    from implicit.cpu.als import AlternatingLeastSquares

    seen = sp.csr_matrix(all_users.seen)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(64, iterations=1, num_threads=options.threads)
        model.fit(seen, show_progress=False)
    users, start = np.random.default_rng(0).permutation(len(all_users))[:USERS], time.perf_counter()
    with threadpool_limits(options.threads, "blas"):
        for batch in np.split(users, range(BATCH, len(users), BATCH)):
            model.recommend(batch, seen[batch], N=10)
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
