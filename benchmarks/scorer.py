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
from likeminded.similarity.features import Features, FeatureSet, Population
from likeminded.similarity.hybrid import Hybrid, Scaling
from likeminded.similarity.hybrid_fit import TREES
from likeminded.similarity.sampling import emphasis
from likeminded.similarity.scorer import Predictor, Scorer, SearchIndex
from likeminded.similarity.training import training_pairs
from likeminded.trees.boosting import Examples, as_forest, boost
from likeminded.validation.splits import user_folds

TARGETS = 64
ROUNDS = 3


def same_trees(features, rng):
    """A booster of 100 trees with 32 leaves, and our scorer over it, with a linear term of zero."""
    chosen, population = features.chosen, features.population
    active = np.flatnonzero(features.everyone.active).astype(np.int32)
    pairs = training_pairs(features, user_folds(active, 5, 20_000, rng), rng)
    labels = population.dots(population.halves["recent"], "recent", pairs.user_rows, pairs.other_rows)
    booster = boost(Examples(pairs.values, labels, emphasis(pairs, chosen)), chosen.category_counts, TREES)
    scaling = Scaling.of(pairs.values, chosen.category_counts)
    model = Hybrid(
        as_forest(booster, chosen.category_counts), scaling, np.zeros(scaling.starts[-1]), 0.0, 0.0
    )
    predictor = Predictor(chosen, model, model, 0.0)
    return booster, Scorer(predictor, features, SearchIndex.of(predictor, features))


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def main(user_count):
    evidence, periods = cut(lm.synthesize(user_count), Periods())
    everyone = Snapshot.of(evidence, periods)
    population = Population.of(evidence, everyone, "ptp")
    features = Features(FeatureSet.of(evidence, everyone, population, "ptp"), evidence, everyone, population)
    rng = np.random.default_rng(0)
    booster, scorer = same_trees(features, rng)
    others = scorer.index.user_rows
    targets = [everyone.take(row) for row in rng.choice(np.flatnonzero(~everyone.active), (TARGETS, 1))]
    together = everyone.take(np.concatenate([who.user_rows for who in targets]))
    matrices = [features.matrix(features.targets(who), np.zeros_like(others), others) for who in targets]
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
