from itertools import combinations
from math import log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from likeminded.core.arrays import canonical
from likeminded.core.metrics import list_metrics

K, ITEMS = 3, 8


def measured(lists, truths):
    ranks, truth = np.zeros((2, len(lists), ITEMS))
    for user, (listed, relevant) in enumerate(zip(lists, truths, strict=True)):
        ranks[user, listed], truth[user, list(relevant)] = range(1, len(listed) + 1), 1
    return list_metrics(canonical(ranks), canonical(truth), K, ITEMS)


def naive(users):
    hits = sum(len(set(listed) & relevant) for listed, relevant in users)
    precision = hits / (sum(len(listed) for listed, _ in users) or 1)
    recall = hits / sum(len(relevant) for _, relevant in users)
    gains = [
        sum(1 / log2(place + 2) for place, item in enumerate(listed) if item in relevant)
        / sum(1 / log2(place + 2) for place in range(min(len(relevant), K)))
        for listed, relevant in users
    ]
    return {
        "ndcg": np.mean(gains),
        "precision": precision,
        "recall": recall,
        "f_measure": 2 * precision * recall / (precision + recall) if hits else 0,
        "coverage": len({item for listed, _ in users for item in listed}) / ITEMS,
        "diversification": np.mean([1 - len({*a} & {*b}) / K for (a, _), (b, _) in combinations(users, 2)]),
    }


def test_a_worked_example():
    found = measured([[0, 1, 2], [0, 1, 3], [4]], [{0, 2, 5, 6}, {3}, {7}])
    assert {name: replicates[0] for name, replicates in found.items()} == pytest.approx(
        {
            "ndcg": (1.5 / 2.13093 + 0.5 + 0) / 3,
            "precision": 3 / 7,
            "recall": 3 / 6,
            "f_measure": 6 / 13,
            "coverage": 5 / 8,
            "diversification": (1 / 3 + 1 + 1) / 3,
        }
    )


ITEM = st.integers(0, ITEMS - 1)


@given(st.lists(st.tuples(st.lists(ITEM, max_size=K, unique=True), st.sets(ITEM, min_size=1)), min_size=3))
def test_each_replicate_is_the_naive_metric_without_one_user(users):
    expected = [naive(users), *(naive(users[:gone] + users[gone + 1 :]) for gone in range(len(users)))]
    for name, replicates in measured(*zip(*users, strict=True)).items():
        assert replicates == pytest.approx([metrics[name] for metrics in expected])
