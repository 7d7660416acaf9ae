"""The table of blocks is kept as it was given, and teaches a model nothing."""

from copy import copy

import polars as pl
import pytest
from fixtures import changed, table
from stored import stored

import likeminded as lm

EVENTS = table("user_id item_id time", "a x 2025-01-01, b x 2025-01-02, c y 2025-01-02, c x 2025-01-09")


@pytest.mark.parametrize("header", ["user_id,other_id", "Blocker ID,Blocked ID", "user,blocked_user_id"])
def test_blocks_keep_their_direction_and_outlive_the_time_cut(tmp_path, header):
    EVENTS.write_csv(tmp_path / "events.csv")
    (tmp_path / "blocks.csv").write_text(f"{header},time\nc,a,2030-01-01\nc,a,\nb,b,\na,later,2030-01-01\n")
    model = lm.LikeMinded(method="paper", as_of="2025-01-05", window=30).fit(lm.Dataset.read(tmp_path))
    assert stored(model, "blocks") == [("a", "later"), ("c", "a")]
    assert lm.check(tmp_path).tables.filter(table="blocks")["rows_kept"].item() == 2


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_there_may_be_no_blocks_yet(tmp_path, ending):
    EVENTS.write_csv(tmp_path / "events.csv")
    empty = pl.DataFrame(schema={"user_id": pl.Int64, "other_id": pl.String})
    getattr(empty, f"write_{ending}")(tmp_path / f"blocks.{ending}")
    assert lm.LikeMinded(window=30).fit(lm.Dataset.read(tmp_path))._fitted.evidence.blocks is None


def test_blocks_of_strangers_get_a_note_and_join_no_other_tables():
    assert "whom blocks names" in lm.Dataset(EVENTS, blocks=table("user_id other_id", "p q")).notes[0]
    assert not lm.Dataset(EVENTS, blocks=table("user_id other_id", "p a")).notes
    with pytest.raises(lm.DataError, match="friends frame shares no user id"):
        lm.Dataset(EVENTS, friends=table("user_id friend_id", "p q"), blocks=table("user_id other_id", "p a"))


@pytest.mark.parametrize("name", ["best_model", "best_ratings"])
def test_blocks_change_nobodys_items_or_basis(request, community, name):
    plain = request.getfixturevalue(name)
    blocks = community.tables["friends"].head(200).select("user_id", other_id="friend_id")
    for model in type(plain)().fit(changed(community, blocks=blocks)), copy(plain).update(blocks=blocks):
        assert stored(model, "blocks") == blocks.rows()
        assert model.users.equals(plain.users)
        assert model.recommend(model.users).equals(plain.recommend(plain.users))


def test_blocks_follow_their_users_through_update_forget_and_the_file(any_model, tmp_path):
    model = copy(any_model).update(blocks=table("user_id other_id", "u9 u2, u3 u4, u5 u3"))
    assert not any("fitted without" in note for note in model.notes)
    model.update(blocks=table("user_id other_id", "u9 u2, aaron u9")).forget("u3").save(tmp_path / "m.lm")
    again = lm.load(tmp_path / "m.lm").update(blocks=table("user_id other_id", "u1 u3"))
    assert stored(again, "blocks") == [("aaron", "u9"), ("u9", "u2")]
