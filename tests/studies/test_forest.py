import numpy as np

from likeminded.core.trees import Examples
from likeminded.similarity.hybrid import TrainingSet, ValidationSplit
from likeminded.studies.baselines import random_forest


def test_the_forest_learns_from_one_feature_among_others_that_are_nearly_always_zero():
    rng, count = np.random.default_rng(0), 4000
    values = np.column_stack([rng.random(count), rng.random((count, 2)) < 0.03]).astype(np.float32)
    labels, weights, held_out = values[:, 0].astype(float), np.ones(count), np.arange(count) % 5 == 0
    folds = (ValidationSplit(~held_out, held_out),)
    training_set = TrainingSet(Examples(values, labels, weights), weights, np.zeros(3, np.int32), folds)
    assert np.abs(random_forest(training_set, values, 0) - labels).mean() < 0.02
