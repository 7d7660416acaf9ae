import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from likeminded.data.vocabulary import Vocabulary
from likeminded.io.values import FEW_IDS

IDS = st.lists(st.text("07aZé\0😀", max_size=3), max_size=12)


@given(IDS, IDS, st.sampled_from([1, FEW_IDS]))
def test_rows_are_places_in_the_sorted_ids(known, asked, times):
    asked, known = asked * times, known + [f"a{n}" for n in range(times * 3 - 3)]
    ordered, vocabulary = sorted(set(known)), Vocabulary.gather(pl.Series(known, dtype=pl.String))
    assert vocabulary.series.to_list() == ordered
    rows = vocabulary.rows(pl.Series(asked, dtype=pl.String))
    assert rows.tolist() == [ordered.index(name) if name in ordered else -1 for name in asked]
