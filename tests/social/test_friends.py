"""Friend suggestions, on links whose rule is planted."""

import numpy as np
import polars as pl
import pytest
from fixtures import one_of_each_basis, table

import likeminded as lm
from likeminded.data.fold import LinkFolds
from likeminded.data.periods import Periods, cut
from likeminded.data.user_matrices import UserMatrices
from likeminded.social.friends import SETTINGS, InvertedIndex, LinkFeatures


def test_never_oneself_or_a_friend_and_always_a_full_list(model, community):
    found = model.suggest_friends(model.users, k=20)
    assert found.columns == ["user_id", "rank", "other_id", "score", "basis"]
    assert found.height == 20 * model.users.height == found.select("user_id", "other_id").n_unique()
    friends, follows = (community.tables[name] for name in ("friends", "follows"))
    taken = {*friends[:, :2].rows(), *friends[:, [1, 0]].rows(), *follows[:, :2].rows()}
    assert not any(pair in taken or pair[0] == pair[1] for pair in found["user_id", "other_id"].rows())


def test_a_long_list_holds_everyone_else_and_a_short_one_is_the_start_of_a_longer(model):
    assert model.suggest_friends(lm.Person(friends=["u1"]), k=10_000).height == model.users.height - 1
    users = one_of_each_basis(model)
    assert (
        model.suggest_friends(users, k=100)
        .filter(pl.col("rank") <= 5)
        .equals(model.suggest_friends(users, k=5))
    )


def test_the_popular_fill_a_list_of_candidates_no_further_than_is_asked(model):
    links = model._fitted.link_features(model._fitted.cache.all_users.take(np.arange(-1, 40)))
    fewest, filled = links.candidates(0), links.candidates(150)
    assert np.diff(fewest.indptr).min() == SETTINGS.popular
    assert (np.diff(filled.indptr) == np.maximum(np.diff(fewest.indptr), 150)).all()
    assert fewest.multiply(filled).nnz == fewest.nnz


def test_with_nothing_to_learn_from_each_kind_of_tie_still_counts():
    data = lm.Dataset(
        table("user_id item_id", "a x, b x, c y, d y, e z, f w"),
        friends=table("user_id friend_id", "e hub, f hub"),
        follows=table("user_id followee_id", "fan star, b a"),
        groups=table("user_id group_id", "p chess, q chess, a golf"),
    )
    firsts = lm.LikeMinded(method="paper").fit(data).suggest_friends(["c", "e", "p", "star"], k=1)
    assert firsts["other_id"].to_list() == ["d", "f", "q", "fan"]


@pytest.mark.parametrize(("name", "column"), [("friends", "friend_id"), ("follows", "followee_id")])
def test_it_learns_what_decides_links_on_this_platform(name, column):
    """Links join the two sides of a town, so a friend's friend is never a friend."""
    rng, users = np.random.default_rng(0), np.arange(400)
    one, other = rng.integers(400, size=(2, 60_000))
    linked = (one % 2 != other % 2) & (one // 40 == other // 40)
    data = lm.Dataset(
        pl.DataFrame({"user_id": users, "item_id": rng.integers(20, size=400)}),
        users=pl.DataFrame({"user_id": users, "gender": users % 2, "location": users // 40}),
        **{name: pl.DataFrame({"user_id": one[linked], column: other[linked]}).head(1500)},
    )
    model = lm.LikeMinded(method="paper").fit(data)
    found = model.suggest_friends(users, k=3).select("user_id", "other_id").cast(int).to_numpy().T
    assert np.mean((found[0] % 2 != found[1] % 2) & (found[0] // 40 == found[1] // 40)) > 0.9
    stranger = model.suggest_friends(lm.Person(gender=0, location=3), k=5)["other_id"].cast(int)
    assert (stranger // 40 == 3).all()


@pytest.mark.parametrize("dated", [True, False])
def test_a_hidden_link_is_in_no_table_of_its_fold(community, dated):
    links = {name: community.tables[name].drop([] if dated else "time") for name in ("friends", "follows")}
    evidence, periods = cut(lm.Dataset(**{**community.tables, **links}), Periods())
    folds = list(LinkFolds().split(evidence, periods, np.random.default_rng(0)))
    assert len(folds) > 1
    for fold in folds:
        friends, (truth, _) = fold.user_matrices().friends[fold.user_rows], fold.truth()
        assert truth.nnz > 0 == truth.multiply(friends).nnz
        assert 0 in np.diff(friends.indptr)
        # Friends write to each other, so later messages would give a link away.
        assert (fold.training_evidence().messages.time.max() < fold.periods.as_of < periods.as_of) == dated


def test_a_hub_a_bot_and_a_group_of_everyone_add_no_more_than_their_rows():
    """The work for each user is in proportion to these cells, so none may be a list of everyone."""
    users = np.arange(1, 5000)
    data = lm.Dataset(
        pl.DataFrame({"user_id": np.r_[users, 0 * users], "item_id": np.r_[users % 50, users]}),
        follows=pl.DataFrame({"user_id": users, "followee_id": 0}),
        groups=pl.DataFrame({"user_id": users, "group_id": "all"}),
    )
    evidence, periods = cut(data, Periods())
    all_users = UserMatrices.build(evidence, periods)
    index = InvertedIndex.build(evidence, all_users)
    links = LinkFeatures.find(index, evidence, all_users, None, all_users.take(np.arange(3)))
    lists = [*index.postings.values(), index.graph.steps, *links.neighbours.values(), links.own.items]
    assert max(np.diff(matrix.indptr).max(initial=0) for matrix in [*lists, links.candidates(100)]) <= 500
