from datetime import UTC, datetime

import polars as pl
import pytest
from evaluation.stand_ins import most_viewed, popular, run, viewed
from fixtures import changed, table

import likeminded as lm
from likeminded.evaluation.backtest import estimate
from likeminded.evaluation.lists import evaluate
from likeminded.evaluation.verdicts import groups
from likeminded.model import METHODS

SIDE_TABLES = ["item_tags", "items", "users", "friends", "follows", "messages", "groups"]


@pytest.fixture(scope="module")
def undated(community):
    events = community.tables["events"].select("user_id", "item_id")
    return lm.Dataset(events, users=community.tables["users"], groups=community.tables["groups"])


def cheat(whole):
    everything = viewed(whole.tables["events"])
    return lambda data: lambda user: sorted(everything[user])


def contrary(data):
    order = most_viewed(viewed(data.tables["events"]))[::-1]
    return lambda user: order


def test_the_first_line_gives_each_of_the_three_verdicts(undated):
    better, worse, unclear = (run(undated, way, quick=True)[0] for way in (cheat(undated), contrary, popular))
    assert [result.verdict for result in (better, worse, unclear)] == ["better", "worse", "unclear"]
    ours, theirs = (
        estimate(better.scores, by="all", metric="hits", method=m) for m in ("best", "popularity")
    )
    lead = estimate(better.leads, by="all", metric="hits", method="popularity")
    assert better.summary[0] == (
        f"likeminded beats the strongest rival, popularity: {ours.value:.2f} hits in a list of 10 against "
        f"{theirs.value:.2f}, {ours.value / theirs.value - 1:,.0%} more ({lead.low:+.2f} to {lead.high:+.2f} "
        f"hits; {better.setup.test_users} users)."
    )
    assert worse.summary[0].startswith("likeminded loses to the strongest rival, popularity")
    assert unclear.summary[0].startswith("likeminded is too close to call against the strongest rival")
    assert "as many (+0.00 to +0.00 hits" in unclear.summary[0]
    assert [result.unbeaten for result in (better, worse, unclear)] == [(), ("popularity",), ("popularity",)]
    better.require_win()
    with pytest.raises(lm.LikeMindedError, match="does not clearly beat popularity"):
        unclear.require_win()


def test_beating_a_weak_baseline_is_not_enough():
    """Cliques of ten friends share their items, and no item is more popular than another."""
    rows = [(user, f"{user // 10}-{item}") for user in range(200) for item in range(5)]
    links = [(user, friend) for user in range(200) for friend in range(user // 10 * 10, user)]
    data = lm.Dataset(
        pl.DataFrame(rows, ["user_id", "item_id"], orient="row"),
        friends=pl.DataFrame(links, ["user_id", "friend_id"], orient="row"),
    )
    own = viewed(data.tables["events"])
    result, _ = run(data, lambda data: lambda user: sorted(own[user])[:3], quick=True)
    assert estimate(result.leads, by="all", metric="ndcg", method="popularity").verdict == "better"
    assert result.summary[0].startswith("likeminded loses to the strongest rival, friends' items")
    assert groups(result.scores, "friends") == [("3-9", 60)]
    assert groups(result.scores, "basis") == [("recent", 30), ("circle", 30)]


def test_a_table_earns_what_is_lost_without_it_over_the_same_users(unrated):
    def ranker(data):
        return cheat(unrated)(data) if "groups" in data.tables else popular(data)

    result, fits = run(unrated, ranker)
    listers = [model for model in fits if model.users]
    missing = [set(unrated.tables) - set(model.data.tables) for model in listers]
    assert missing == [set(), set(), *({name} for name in SIDE_TABLES)]
    assert all(model.users == listers[0].users for model in listers)
    assert all(model.settings == listers[0].settings for model in listers[2:])
    cut = datetime.fromisoformat(result.setup.cut)
    dated = [rows for model in listers for rows in model.data.tables.values() if "time" in rows]
    assert max(rows["time"].max() for rows in dated) < cut
    baseline = estimate(result.scores, by="all", metric="ndcg", method="popularity").value
    gains = dict(result.contributions.filter(by="all", metric="ndcg").select("table", "value").iter_rows())
    assert gains == pytest.approx({**dict.fromkeys(SIDE_TABLES, 0), "groups": 1 - baseline})
    assert any(line.startswith("Table by table, a list has more hits with groups") for line in result.summary)


def test_a_quick_run_fits_with_every_table(community):
    result, fits = run(community, quick=True)
    assert all(set(model.data.tables) == set(community.tables) for model in fits)
    assert result.contributions.is_empty()


def test_rows_after_as_of_change_nothing(community):
    as_of = datetime(2025, 2, 10, tzinfo=UTC)
    early = lm.Dataset(**community.before(as_of).tables)
    assert early.tables["events"].height < community.tables["events"].height
    first, second = (run(data, as_of=as_of, quick=True)[0].to_dict() for data in (community, early))
    assert first == second


def test_undated_links_are_named_only_under_a_time_cut(community, undated):
    loose = {name: community.tables[name].drop("time") for name in ("friends", "groups")}
    warning = "There are no dates in friends and groups, so some links may come from after the cut."
    assert warning in str(run(changed(community, **loose), quick=True)[0])
    for data in community, changed(undated, **loose):
        assert "no dates" not in str(run(data, quick=True)[0])


@pytest.mark.parametrize("newcomers", [9, 10])
def test_groups_of_under_ten_users_are_left_out(newcomers):
    rows = [f"{user} {day} 2024-01-0{day}" for user in range(20) for day in range(1, 7)]
    rows += [f"new{user} 1 2024-01-06" for user in range(newcomers)]
    result, _ = run(lm.Dataset(table("user_id item_id time", ",".join(rows))), window=3)
    assert groups(result.scores, "all") == [("all", 20 + newcomers)]
    for frame in result.scores, result.leads:
        assert groups(frame, "basis") == [("recent", 20), ("unknown", 10)][: 1 + (newcomers == 10)]


def test_the_real_model_survives_tables_that_lose_their_overlap():
    """Only a friendship ties `users` to the rest, and only that table has dates for `as_of` to cut."""
    rows = [(user, (user * 7 + step) % 15) for user in range(40) for step in range(4)]
    data = lm.Dataset(
        pl.DataFrame(rows, ["user_id", "item_id"], orient="row"),
        friends=table("user_id friend_id time", "0 ana 2024-01-01"),
        users=table("user_id age", "ana 20, bo 30"),
    )
    result = evaluate(data, as_of="2025-01-01", threads=1)
    assert set(result.contributions["table"]) == {"users", "friends"}
    assert result.contributions.select("by", "users").row(0) == ("all", 12)


def test_the_real_model_finds_planted_tastes(community):
    result = evaluate(community, quick=True, threads=1)
    methods = result.scores.filter(by="all")["method"].unique(maintain_order=True).to_list()
    assert methods == [*METHODS, "popularity", "trending", "friends", "als", "ease"]
    assert result.verdict != "worse"
    assert estimate(result.leads, by="all", metric="diversification", method="popularity").verdict == "better"
    assert result.pairs.filter(metric="auc")["low"].min() > 0.6
    assert result.pairs.filter(metric="bias")["value"].abs().max() < 0.1


def test_a_fit_without_active_users_is_explained(community):
    with pytest.raises(lm.DataError, match=r"Too little is left to fit .* longer window="):
        evaluate(community, window="1s")


@pytest.mark.parametrize(
    "wrong", [{"k": 0}, {"seed": -1}, {"threads": 0}, {"profile": "x"}, {"data": "folder"}]
)
def test_bad_arguments_are_refused(community, wrong):
    with pytest.raises(lm.UsageError, match=next(iter(wrong)).replace("data", "Dataset")):
        evaluate(**{"data": community, **wrong})
