"""Time per pair of our scorer, beside LightGBM's `predict`, on one thread and with the same trees.

    python benchmarks/scorer.py [--user-count 100000]

Each target is scored against all active users of a synthetic community, with all ten features. Our time
includes computing the features; LightGBM is handed a ready matrix. The scores must agree.
"""

import argparse
import time

import numpy as np

import likeminded as lm
from likeminded.data.periods import Periods, cut
from likeminded.data.snapshot import Snapshot
from likeminded.similarity.features import Features, feature_matrix
from likeminded.similarity.hybrid import Hybrid, HybridScorer, Scaling
from likeminded.similarity.hybrid_fit import TREES
from likeminded.similarity.search import Search, SearchIndex
from likeminded.similarity.training import PairTraining
from likeminded.trees.boosting import as_forest, boost

TARGETS = 64
ROUNDS = 3


def same_trees(features, everyone, periods):
    """A booster of 100 trees with 32 leaves, and our scorer over it, with a linear term of zero."""
    counts, examples = (
        features.chosen.category_counts,
        PairTraining.of(features, everyone, periods, 0, 2).lesson.examples,
    )
    booster, scaling = boost(examples, counts, TREES), Scaling.of(examples.values, counts)
    model = Hybrid(as_forest(booster, counts), scaling, np.zeros(scaling.starts[-1]), 0.0, 0.0)
    return booster, HybridScorer.of(model, features.chosen)


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def main(user_count):
    evidence, periods = cut(lm.synthesize(user_count), Periods())
    everyone = Snapshot.of(evidence, periods)
    features, rng = Features.choose(evidence, everyone, "paper", "ptp"), np.random.default_rng(0)
    booster, model = same_trees(features, everyone, periods)
    active = everyone.take(np.flatnonzero(everyone.active))
    scorer = Search(model, features, SearchIndex.of(model, features, active))
    others, other_side = np.arange(len(active), dtype=np.int32), features.others(active)
    targets = [everyone.take(row) for row in rng.choice(np.flatnonzero(~everyone.active), (TARGETS, 1))]
    together = everyone.take(np.concatenate([who.user_rows for who in targets]))
    matrices = [
        feature_matrix(features.targets(who), other_side, np.zeros_like(others), others) for who in targets
    ]
    contenders = {
        "LightGBM predict, ready matrix": lambda: [booster.predict(x, num_threads=1) for x in matrices],
        "ours, one target a call": lambda: [scorer.against_all(who)[0] for who in targets],
        f"ours, {TARGETS} targets a call": lambda: scorer.against_all(together),
    }
    scorer.against_all(targets[0])  # Compiles the kernels.
    rounds = [{name: timed(work) for name, work in contenders.items()} for _ in range(ROUNDS)]

    leaves = [tree["num_leaves"] for tree in booster.dump_model()["tree_info"]]
    print(f"Synthetic: {user_count:,} users, {len(others):,} active ({periods})")
    print(f"{len(features.chosen.names)} features, {len(leaves)} trees of {np.mean(leaves):g} leaves")
    peer = next(iter(contenders))
    best = {name: min(one[name][0] for one in rounds) for name in contenders}
    for name, seconds in best.items():
        np.testing.assert_allclose(rounds[0][name][1], np.clip(rounds[0][peer][1], 0, 1), atol=1e-5)
        print(
            f"{name:32} {1e9 * seconds / TARGETS / len(others):7.0f} ns a pair {best[peer] / seconds:6.1f}x"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--user-count", type=int, default=100_000)
    main(parser.parse_args().user_count)
