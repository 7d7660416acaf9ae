"""The view by which the service reflects an erasure at once."""

import polars as pl
import pytest

import likeminded as lm


def answers(model, users):
    frames = [model.users, model.items, model.recommend(users), model.recommend(users, only=model.items)]
    if isinstance(model, lm.SharedInterests):
        return [*frames, model.influencers(), model.controversial(), model.interests(users, by="item")]
    items = model.items["item_id"][:40]
    return [
        *frames,
        model.recommend(users, reasons=True, explore=0.2),
        model.similar(users),
        model.suggest_friends(users),
        model.lookalike(users, k=50),
        model.similar_items(items),
        model.users_for(items),
        model.vectors(users=True).drop("vector"),
    ]


def named(frames):
    return {text for frame in frames for column in frame.select(pl.col(pl.String)) for text in column}


def test_hidden_ids_are_unknown_and_in_no_answer(any_model):
    asked = any_model.users["user_id"][:30].to_list()
    before = answers(any_model, asked)
    found = named(frame[:40] for frame in before[2:] if frame.height < 400) - set(asked)
    users, items = (found & set(ids) for ids in (any_model.users["user_id"], any_model.items["item_id"]))
    assert users
    assert items
    view = any_model._hiding(users, [])._hiding([], items)
    assert not named(answers(view, asked)) & (users | items)
    assert set(view.recommend(list(users))["basis"]) == {"unknown"}
    assert view.recommend(asked).height == 10 * len(asked)
    assert all(one.equals(other) for one, other in zip(answers(any_model, asked), before, strict=True))


def test_no_message_quotes_a_hidden_id(paper_model):
    user, item = paper_model.users["user_id"][0], paper_model.items["item_id"][0]
    view = paper_model._hiding([user], [item])
    for hidden, ask in (
        (user, lambda: view.lookalike(["typo"])),
        (item, lambda: view.recommend("u2", only=["typo"])),
    ):
        with pytest.raises(lm.DataError, match="the data has") as refused:
            ask()
        assert repr(hidden) not in str(refused.value)


def test_no_explanation_names_a_hidden_item_and_interests_stay_full(unrated):
    model = lm.LikeMinded(profile="item").fit(unrated)
    user = model.interests(model.users.filter(basis="recent"), k=8).filter(rank=8)["user_id"][0]
    own, other, item = (
        model.interests(user, k=4)["tag"],
        model.similar(user)[0, 2],
        model.recommend(user)[0, 2],
    )
    watched = unrated.tables["events"].filter(user_id=user).join(model.items, on="item_id")

    def named(asked):
        details = [*asked.explain(user, item=item)["detail"], *asked.explain(user, other=other)["detail"]]
        return [text for text in details if any(title in text for title in watched["title"])]

    assert len(named(model)) > 1
    assert not named(model._hiding([], watched["item_id"]))
    assert model._hiding([], own).interests(user, k=4).height == 4
