import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from likeminded.core.arrays import NOBODY
from likeminded.data.vocabulary import Vocabulary

IDS = st.lists(st.text("ab\0é😀", max_size=3))


@given(IDS, IDS)
def test_rows_are_places_among_the_sorted_ids(known, asked):
    vocabulary, rows = Vocabulary.gather(pl.Series(known, dtype=pl.String)), sorted(set(known))
    assert vocabulary.find(asked).tolist() == [rows.index(one) if one in rows else NOBODY for one in asked]
    assert vocabulary.unknown(asked) == [one for one in dict.fromkeys(asked) if one not in rows]
