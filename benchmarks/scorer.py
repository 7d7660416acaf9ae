"""Time per pair of our scorer, beside LightGBM's `predict` with the same trees.

    python benchmarks/scorer.py DATA

Each target is scored against all active users, with all of the paper's features. Our time includes computing
the features, and LightGBM is handed a ready matrix. The scores must agree.
"""

import json
import sys
import time

import numpy as np

import likeminded as lm
from likeminded.core.threads import in_threads
from likeminded.core.trees import as_forest, boost
from likeminded.data.periods import Periods, cut
from likeminded.data.user_matrices import UserMatrices
from likeminded.similarity.features import PairFeatures, feature_matrix
from likeminded.similarity.hybrid import TREES, Hybrid, HybridScorer, Scaling
from likeminded.similarity.search import NeighbourSearch, SearchIndex
from likeminded.similarity.training import PairTraining

TARGETS = 128
ROUNDS = 3
PAIRS_FOR_LIGHTGBM = 600_000


def same_trees(features, all_users, periods):
    """A booster with the pair model's settings, and our scorer over it, with a linear term of zero."""
    counts = features.chosen.category_counts
    pairs = PairTraining.draw(features.evidence, all_users, periods, "paper", "ptp", 0, 2)
    examples = pairs.training_set.examples
    booster, scaling = boost(examples, counts, TREES), Scaling.fit(examples.values, counts)
    model = Hybrid(as_forest(booster, counts), scaling, np.zeros(scaling.starts[-1]))
    return booster, HybridScorer.from_model(model, features.chosen)


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(folder):
    evidence, periods = cut(lm.Dataset.read(folder), Periods())
    all_users = UserMatrices.build(evidence, periods)
    features, rng = PairFeatures.choose(evidence, all_users, "paper", "ptp"), np.random.default_rng(0)
    booster, model = same_trees(features, all_users, periods)
    active = all_users.take(np.flatnonzero(all_users.active))
    search = NeighbourSearch(model, features, SearchIndex.build(model, features, active))
    targets = all_users.take(rng.choice(np.flatnonzero(~all_users.active), TARGETS))
    rows = np.int32(np.divmod(np.sort(rng.choice(TARGETS * len(active), PAIRS_FOR_LIGHTGBM)), len(active)))
    matrix = feature_matrix(features.targets(targets), features.others(active), *rows)
    expected = np.clip(booster.predict(matrix), 0, 1)
    np.testing.assert_allclose(search.predicted(targets)[*rows], expected, atol=1e-5)

    def nanoseconds(work, pairs):
        return 1e9 * min(timed(work) for _ in range(ROUNDS)) / pairs

    def ours(batches, threads):
        return nanoseconds(
            lambda: list(in_threads(search.predicted, batches, threads)), len(active) * sum(map(len, batches))
        )

    theirs = nanoseconds(lambda: booster.predict(matrix, num_threads=1), len(matrix))
    one, two = (ours([targets] * 2, threads) for threads in (1, 2))
    single = ours([targets.take(np.array([row])) for row in range(TARGETS)], 1)
    figures = {
        "features": len(features.chosen.names),
        "trees": booster.num_trees(),
        "LightGBM ns": theirs,
        "our ns": one,
        "speed-up": theirs / one,
        "with one target a call": theirs / single,
        "two threads over one": one / two,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1])
