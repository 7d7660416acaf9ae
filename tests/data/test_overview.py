import polars as pl
from fixtures import table
from pages import HOSTILE, Parsed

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
    assert overview.coverage.row(0) == ("item_tags", "items", 2, 1, 0.5, 0.5)
    assert overview.values.rows() == [("events", "weight", 2, 1, 1.5, 2)]
    assert overview.attributes.rows() == [("age", "number", 2, 2)]
    assert overview.periods == "as of 2020-01-10T00:00:01Z; window 1 day, past 30 days"


def test_giant_groups_hubs_bots_and_few_tags_are_named():
    users = pl.DataFrame({"user_id": [f"u{n}" for n in range(300)]})
    bot = pl.DataFrame({"user_id": "crawler", "item_id": [str(n) for n in range(500)]})
    data = lm.Dataset(
        pl.concat([users.with_columns(item_id=pl.lit("0")), bot]),
        item_tags=table("item_id tag", "1 rock"),
        groups=users.with_columns(group_id=pl.lit("all")),
        follows=users.with_columns(followee_id=pl.lit("star")),
    )
    warnings = " ".join(lm.check(data).warnings)
    for expected in (
        "'all' (300 members)",
        "'star' (300 links)",
        "'crawler' (500 items)",
        "0% of the events",
    ):
        assert expected in warnings


def test_sizes_name_who_has_the_most():
    data = lm.Dataset(
        table("user_id item_id", "a x, b x, b y, b z, c x"),
        groups=table("user_id group_id", "a small, a big, b big, c big"),
    )
    assert lm.check(data).sizes.rows() == [
        ("items per user", 3, 1, 3, "b"),
        ("users per item", 3, 1, 3, "x"),
        ("members per group", 2, 2, 3, "big"),
    ]


def test_a_folders_problems_come_together_with_all_that_can_be_read(tmp_path):
    days = "".join(f"u{day},v1,2024-01-{day}\n" for day in range(10, 30))
    (tmp_path / "events.csv").write_text(f"user_id,item_id,time\n{days}u10,v1,2099-01-01\n")
    (tmp_path / "item_tags.csv").write_text("item_id,tag\n1,rock\n")
    (tmp_path / "friends.csv").write_text("user_id,friend_id\nu10,new\nu11,\n")
    (tmp_path / "users.csv").write_text("user_id\nnew\n")  # Only friends joins it to the rest.
    overview = lm.check(tmp_path)
    friends, tags, times = overview.problems
    assert friends.startswith("friends.csv, line 3")
    assert tags.startswith("item_tags.csv shares no item id")
    assert "2099-01-01" in times
    assert overview.tables["table"].to_list() == ["events", "item_tags", "users"]
    assert lm.check(tmp_path, as_of="2024-02-01").basis["users"].sum() == 21


def test_sound_data_has_no_warnings():
    assert lm.check(lm.synthesize(2000)).warnings == ()


def test_a_notebook_shows_warnings_and_tables_with_text_as_text():
    overview = lm.check(lm.Dataset(table("user_id item_id", "ana a").with_columns(item_id=pl.lit(HOSTILE))))
    assert repr(overview) == "<Overview of 1 table: 0 problems, 2 warnings>"
    shown = Parsed(overview._repr_html_())
    assert {overview.warnings[0], HOSTILE} <= set(shown.texts)
    assert "<script" not in overview._repr_html_()
