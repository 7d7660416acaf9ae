from types import SimpleNamespace

import numpy as np

from likeminded.core.arrays import canonical
from likeminded.recommend.component import Context
from likeminded.recommend.ease import EASE


def test_each_items_links_are_the_ridge_regression_on_the_other_items():
    seen = (np.random.default_rng(0).random((200, 9)) < 0.3).astype(float)
    seen[1:, 4] = 0  # At most one viewer.
    all_users = SimpleNamespace(seen=canonical(seen), ages=canonical(seen))
    links = EASE.build(Context(all_users, popularity=None, pair_features=None))
    assert links.items.tolist() == [0, 1, 2, 3, 5, 6, 7, 8]
    head = seen[:, links.items]
    rest, penalty = head[:, 1:], 45 * np.sqrt(head.sum(axis=0).mean())
    expected = np.linalg.solve(rest.T @ rest + penalty * np.eye(7), rest.T @ head[:, 0])
    np.testing.assert_allclose(links.weights[:, 0], [0, *expected], atol=1e-6)
