import numpy as np

from likeminded.catalogue.hubs import hub_discounts
from likeminded.core.arrays import canonical


def test_a_hub_keeps_the_lists_where_it_fits_best_and_no_other_item_is_touched():
    scores = np.random.default_rng(0).random((1000, 500))
    scores[:, 0] = np.linspace(2, 1, 1000)
    discounts = hub_discounts([canonical(scores)])
    (holders,) = np.nonzero((np.argsort(-scores * discounts)[:, :10] == 0).any(axis=1))
    assert 50 < len(holders) <= 80
    assert holders.max() < 120
    assert (discounts[1:] == 1).all()


def test_a_small_catalogue_has_no_hubs():
    assert (hub_discounts([canonical(np.random.default_rng(0).random((25, 25)))]) == 1).all()
