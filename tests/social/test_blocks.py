"""Blocked and excluded users are in no list of users, and the lists stay full."""

import copy

import polars as pl
import pytest
from fixtures import one_of_each_basis

import likeminded as lm


@pytest.fixture(params=["similar", "suggest_friends"])
def question(request):
    return request.param


def test_blocked_users_never_meet_whoever_blocked_whom(model, question):
    users = one_of_each_basis(model, 3)[:-1]
    blocks = getattr(model, question)(users, k=25).select("user_id", "other_id")
    turned = blocks.select(user_id="other_id", other_id="user_id")
    blocked = copy.copy(model).update(blocks=pl.concat([blocks[::2], turned[1::2]]))
    lists = getattr(blocked, question)(blocked.users)
    assert lists.join(pl.concat([blocks, turned]), on=blocks.columns).is_empty()
    assert lists.height == 10 * blocked.users.height


def test_a_person_has_blocks_too(model, question):
    ask = getattr(model, question)
    plain = ask(lm.Person(friends=["u2"]), k=13)["other_id"].to_list()
    assert ask(lm.Person(friends=["u2"], blocks=plain[:3]))["other_id"].to_list() == plain[3:]


def test_exclude_holds_for_all_or_for_each(model, question):
    ask, users = getattr(model, question), ["u1", "u2"]
    plain = ask(users, k=12)
    own = plain.filter(pl.col("rank") <= 2).select("user_id", "other_id")
    assert ask(users, exclude=own)["other_id"].equals(plain.filter(pl.col("rank") > 2)["other_id"])
    for name in "friend_id", "Blocked ID":
        assert ask(users, exclude=own.rename({"other_id": name})).equals(ask(users, exclude=own))
    ids = own["other_id"].to_list()
    for exclude in own.select("other_id"), own.select(user_id="other_id"):
        assert ask(users, exclude=exclude).equals(ask(users, exclude=ids))
    assert not set(ids) & set(ask(users, exclude=ids)["other_id"])


def test_lists_stay_full_when_nearly_everyone_is_excluded(model, question):
    left = model.users.filter(basis="recent")["user_id"][-4:].to_list()
    exclude = model.users.filter(~pl.col("user_id").is_in(left)).select("user_id")
    assert sorted(getattr(model, question)("a typo", exclude=exclude)["other_id"]) == left
