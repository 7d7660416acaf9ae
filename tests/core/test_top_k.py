import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from likeminded.core.kernels.selection import top_k

# Few distinct values, so that ties are common.
LISTS = st.lists(st.lists(st.sampled_from([-np.inf, -1, 0, 0.5, 1, 2]), max_size=40), max_size=4)


def best(lists, k):
    starts = np.cumsum([0, *map(len, lists)])
    cells, ends = top_k(np.array([score for one in lists for score in one], np.float32), starts, k)
    return [(cells[ends[i] : ends[i + 1]] - starts[i]).tolist() for i in range(len(lists))]


@given(LISTS, st.integers(1, 50))
def test_equals_a_stable_sort_without_the_excluded(lists, k):
    expected = [
        sorted((i for i, x in enumerate(one) if x > -np.inf), key=lambda i: -one[i])[:k] for one in lists
    ]
    assert best(lists, k) == expected


@given(LISTS, st.integers(1, 20))
def test_a_shorter_list_is_the_start_of_a_longer_one(lists, k):
    assert best(lists, k) == [one[:k] for one in best(lists, k + 7)]
