import polars as pl
from worlds import table

import likeminded as lm


def test_tables_basis_and_coverage():
    data = lm.Dataset(
        table("user_id item_id time", "now a 2020-01-10, now a 2020-01-10, old b 2020-01-01"),
        item_tags=table("item_id tag", "a rock, z jazz"),
        users=pl.DataFrame({"user_id": ["old", "aged", "blank"], "age": [30, 40, None]}),
        follows=table("user_id followee_id", "now followed"),
        groups=table("user_id group_id", "now g, member g"),
    )
    overview = lm.check(data, window=1)
    assert overview.tables.select("table", "rows_read", "rows_kept").row(0) == ("events", 3, 2)
    assert dict(overview.basis.rows()) == {"recent": 1, "past": 1, "circle": 2, "attributes": 1, "none": 1}
    assert overview.coverage.row(0) == ("item_tags", "items", 2, 1, 0.5)
    assert overview.attributes.rows() == [("age", "number", 2, 2)]
    assert overview.periods == "as of 2020-01-10T00:00:01Z; window 1 day, past 30 days"


def test_giant_groups_hubs_bots_and_few_tags_are_named():
    users = pl.DataFrame({"user_id": [f"u{n}" for n in range(300)]})
    bot = pl.DataFrame({"user_id": "crawler", "item_id": [str(n) for n in range(500)]})
    data = lm.Dataset(
        pl.concat([users.with_columns(item_id=pl.lit("0")), bot]),
        item_tags=table("item_id tag", "0 rock"),
        groups=users.with_columns(group_id=pl.lit("all")),
        follows=users.with_columns(followee_id=pl.lit("star")),
    )
    warnings = " ".join(lm.check(data).warnings)
    for expected in (
        "'all' (300 members)",
        "'star' (300 links)",
        "'crawler' (500 items)",
        "0% of the viewed items",
    ):
        assert expected in warnings


def test_sound_data_has_no_warnings():
    assert lm.check(lm.synthesize(2000)).warnings == ()
