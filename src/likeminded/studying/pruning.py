"""Cost-complexity pruning at many strengths from one grown tree, which scikit-learn would grow for each."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from likeminded.arrays import Array, Float64


def pruned_values(model: DecisionTreeRegressor, alphas: Array) -> Float64:
    """(nodes, alphas): what a row that ends in each node is given, once the tree is pruned by `ccp_alpha`."""
    tree = model.tree_
    left, right, depths = tree.children_left, tree.children_right, tree.compute_node_depths()
    levels = [np.flatnonzero((depths == depth) & (left >= 0)) for depth in np.unique(depths)]
    sizes = tree.weighted_n_node_samples
    costs = (tree.impurity * sizes / sizes[0])[:, None] + alphas
    cut = np.zeros(costs.shape, bool)
    for splits in reversed(levels):
        below = costs[left[splits]] + costs[right[splits]]
        cut[splits] = costs[splits] <= below
        costs[splits] = np.minimum(costs[splits], below)
    values = np.tile(tree.value[:, 0], len(alphas))
    for splits in levels:
        for children in left[splits], right[splits]:
            values[children] = np.where(cut[splits], values[splits], values[children])
            cut[children] |= cut[splits]
    return values
