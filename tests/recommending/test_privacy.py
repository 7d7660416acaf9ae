"""A user with one friend must not be shown that friend's history."""

import numpy as np
import polars as pl
import pytest
from worlds import changed

import likeminded as lm
from likeminded.data.asking import Asked
from likeminded.model import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_what_one_friend_alone_watched_gains_nothing_by_it(method, community):
    events = community.tables["events"]
    # Each rare item has one more viewer, who shares no link or item with anyone, and so votes for nobody.
    rare = [
        ("pal", "secret"),
        ("pal", "rare"),
        ("far", "rare"),
        ("farther", "control"),
        ("farthest", "control"),
    ]
    added = pl.DataFrame(rare, ["user_id", "item_id"], orient="row").with_columns(time=events["time"].min())
    usual = events.tail(30).with_columns(user_id=pl.lit("pal"))
    data = changed(
        community, events=pl.concat([events, usual, added.with_columns(weight=1.0)], how="diagonal")
    )
    model = lm.LikeMinded(method=method).fit(data)
    items = model.recommend(lm.Person(friends=["pal"]), k=10_000)["item_id"].to_list()
    assert "secret" not in items
    assert items.index("rare") > len(items) / 2
    reasons = model.explain(lm.Person(friends=["pal"]), item="rare")
    stranger = model.explain(lm.Person(friends=["pal"]), item="control")
    personal = pl.col("reason").is_in(["friends", "like-minded users", "predicted taste"])
    assert reasons.filter(personal)["contribution"].sum() == pytest.approx(
        stranger.filter(personal)["contribution"].sum(), abs=0.05
    )


def test_an_only_contact_casts_no_vote_of_any_kind(best_model):
    fitted = best_model._fitted
    users = best_model.users.filter(basis="recent")["user_id"][:20]
    asked = Asked.users([lm.Person(friends=[user], messages=[user]) for user in users])
    who = asked.located(fitted.evidence, fitted.settings.periods, fitted.derived.everyone).take(np.arange(20))
    voters = fitted.recommender.electorate.ballot(who).roll.voters
    assert (voters.sum(axis=1) > 1).all()
    assert voters.multiply(who.contacts).sum() == 0
