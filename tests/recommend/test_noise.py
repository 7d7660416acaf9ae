"""What rounding leaves differs between processors, so it must decide nothing."""

from dataclasses import replace

import numpy as np
import polars as pl

import likeminded as lm
from likeminded.core.arrays import varies
from likeminded.core.trees import Examples, as_forest, boost


def test_lists_do_not_move_with_rounding_where_items_are_fewer_than_dimensions():
    few = pl.col("item_id").is_in([f"v{number}" for number in range(60)])
    tables = lm.synthesize(150).tables.items()
    data = lm.Dataset(**{name: rows.filter(few) if "item_id" in rows else rows for name, rows in tables})
    model = lm.LikeMinded().fit(data)
    before, fitted = model.recommend(model.users, 5), model._fitted
    embeddings, rng = fitted.cache.components["embeddings"], np.random.default_rng(0)
    nudged = {
        name: np.nextafter(values, rng.choice(np.float32([-9, 9]), values.shape))
        for name in ("mean", "intercept", "singular_values")
        for values in [getattr(embeddings, name)]
    }
    components = fitted.cache.components | {"embeddings": replace(embeddings, **nudged)}
    model._state = replace(fitted, cache=replace(fitted.cache, components=components))
    after = model.recommend(model.users, 5)
    np.testing.assert_allclose(after["score"], before["score"], atol=1e-4)


def test_trees_do_not_split_on_rounding():
    labels = np.arange(400) % 2
    values = np.float32(np.c_[3 + labels * 3e-7, 1e-9 * labels])
    assert varies(values).tolist() == [False, True]
    for column in 0, 1:
        examples, numeric = Examples(values[:, [column]], labels, np.ones(400)), np.zeros(1, np.int32)
        forest = as_forest(boost(examples, numeric, {"num_iterations": 1}), numeric)
        assert (forest.feature == 0).any() == column
