"""From evidence to a fitted predictor of similarity. Only fitting imports this module."""

import numpy as np

from likeminded import progress
from likeminded.arrays import Float64, Int32
from likeminded.data.evidence import Evidence
from likeminded.data.snapshot import Snapshot
from likeminded.similarity.features import Features, FeatureSet, Population
from likeminded.similarity.hybrid_fit import CLASSIFICATION, REGRESSION, Lesson, fit_hybrid
from likeminded.similarity.noise import with_noise
from likeminded.similarity.profiles import mean_similarity
from likeminded.similarity.sampling import Pairs, draw_pairs, emphasis
from likeminded.similarity.scorer import Predictor, above_mean
from likeminded.trees.boosting import Examples
from likeminded.validation.splits import user_folds

_FOLDS = 5
_MOST_TARGETS = 20_000
_MOST_PAIRS = 250_000
_PAIRS_PER_TARGET = 200


def train_predictor(
    evidence: Evidence, everyone: Snapshot, profile: str, seed: int, threads: int
) -> Predictor:
    rng = np.random.default_rng(seed)
    population = Population.of(evidence, everyone, profile)
    features = Features(
        FeatureSet.of(evidence, everyone, population, profile), evidence, everyone, population
    )
    chosen, units = features.chosen, population.halves["recent"]
    active = np.flatnonzero(everyone.active).astype(np.int32)
    folds = user_folds(active, _FOLDS, _MOST_TARGETS, rng)
    pairs = training_pairs(features, folds, rng)
    similarities = population.dots(units, "recent", pairs.user_rows, pairs.other_rows).astype(np.float64)
    mean = mean_similarity(units[active])
    values, weights = with_noise(pairs.values, chosen, sum(map(len, folds)), rng), emphasis(pairs, chosen)
    held_out = np.isin(pairs.user_rows, folds[0])
    tuning = ~held_out & ~np.isin(pairs.other_rows, folds[0])

    def lesson(labels: Float64) -> Lesson:
        return Lesson(
            Examples(values, labels, weights), pairs.weights, chosen.category_counts, tuning, held_out
        )

    return Predictor(
        chosen,
        fit_hybrid(REGRESSION, lesson(similarities), seed, threads),
        fit_hybrid(CLASSIFICATION, lesson(above_mean(similarities, mean)), seed, threads),
        mean,
    )


def training_pairs(features: Features, folds: list[Int32], rng: np.random.Generator) -> Pairs:
    """Pairs for each fold of targets, from a world in which the whole fold did nothing in the window.

    Hiding only the target's own profile would not do: their events also count in every tag's popularity,
    and so in the other user's individuality.
    """
    count = min(_MOST_PAIRS, _PAIRS_PER_TARGET * sum(map(len, folds))) // len(folds)
    parts = []
    for fold in progress.track("Drawing pairs", folds):
        rest = features.everyone.without_recent(fold)
        population = Population.of(features.evidence, rest, features.chosen.profile)
        parts.append(
            draw_pairs(Features(features.chosen, features.evidence, rest, population), fold, count, rng)
        )
    return Pairs.joined(parts)
