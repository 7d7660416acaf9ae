import polars as pl
import pytest
from fixtures import one_of_each_basis, table

import likeminded as lm


def test_a_pairs_contributions_add_up_to_its_similarity(model):
    users = [*one_of_each_basis(model), lm.Person(age=30, friends=["u1"]), lm.Person(events=["v1", "v2"])]
    for user in users:
        for other in *users, model.users.filter(basis="recent")["user_id"][1]:
            total = model.explain(user, other=other)["contribution"].sum()
            assert total == pytest.approx(model.score([(user, other)])["similarity"].item(), abs=3e-5)


def test_an_items_contributions_add_up_to_its_score(model):
    for user in *one_of_each_basis(model), lm.Person(age=30, friends=["u1"]):
        for item, score in model.recommend(user, k=200).select("item_id", "score")[::66].rows():
            assert model.explain(user, item=item)["contribution"].sum() == pytest.approx(score, abs=3e-5)


def test_a_measured_similarity_is_split_over_the_shared_tags():
    tags = table("item_id tag", "a rock, a pop, b rock, c jazz")
    model = lm.LikeMinded().fit(
        lm.Dataset(table("user_id item_id", "ana a, ana b, bo a, bo c"), item_tags=tags)
    )
    found = model.explain("ana", other="bo")
    assert found["detail"].to_list() == ["rock", "pop"]
    assert found["contribution"].to_list() == pytest.approx([2 / 15**0.5, 1 / 15**0.5], abs=1e-6)


def test_the_words_count_the_friends_who_watched(best_model, community):
    events = community.tables["events"]
    viewers = events.filter(item_id="v1")["user_id"].unique().sort()
    others = events.filter(~pl.col("user_id").is_in(viewers.implode()))["user_id"].unique().sort()
    reasons = best_model.explain(lm.Person(friends=[*viewers[:3], *others[:2]]), item="v1")
    _, contribution, detail = reasons.filter(reason="friends").row(0)
    assert detail.startswith("3 of 5 friends watched it")
    assert contribution > 0


def test_every_reason_has_words_and_a_predicted_pair_names_shared_tags(best_model, community):
    user = best_model.users.filter(basis="past")["user_id"][0]
    other = best_model.similar(user, k=1)["other_id"].item()
    details = best_model.explain(user, other=other)["detail"]
    assert (details.str.len_chars() > 0).all()
    named = details.str.extract("shares (.*)").drop_nulls().str.split(", ").explode()
    assert len(named)
    assert set(named) <= set(lm.profiles(community, other)["tag"])


def test_an_unknown_item_or_an_unclear_question_is_refused(paper_model):
    with pytest.raises(lm.DataError, match="no item 'nope'"):
        paper_model.explain("u1", item="nope")
    with pytest.raises(lm.UsageError, match="either"):
        paper_model.explain("u1", other="u2", item="v1")
