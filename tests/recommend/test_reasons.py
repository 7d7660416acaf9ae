"""An item's reasons add up to its score, and their words agree with their signs and with the data."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import likeminded as lm
from likeminded.core.ranker import Feature, Ranker, RankerSettings, TrainingLists

NOW, GENRES, SIZE = datetime(2024, 3, 1, tzinfo=UTC), ["space", "cooking", "crime", "sport"], 20
USERS = 120
WORDS = {
    "reception": ("liked it better", "liked it less well"),
    "own history": ("often watched with|suits the taste", "seldom watched with"),
    "order": ("often watched after|like what follows", "seldom follows"),
    "own tags": ("^shares .* watched|is like what they watched", "unlike what they watched"),
    "dislikes": (None, "they disliked"),
}
"""For each reason, the words that speak for an item, and those that speak against it."""


def name(genre, at):
    return f"{GENRES[genre % 4]}{at % SIZE}"


@pytest.fixture(scope="module")
def films():
    """Users walk through one genre, rate its even items higher, and dislike the next. So do friends."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        first, start = rng.integers(SIZE), rng.integers(100, 30_000)
        walk = [at for at in range(first, first + 12) if rng.random() < (0.6 if at % 2 else 0.95)]
        rows += [(f"u{user}", name(user, at), start - at, 3 if at % 2 else 5) for at in walk]
        rows += [(f"u{user}", name(user + 1, rng.integers(SIZE)), start + 1, 1)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "time", "rating"], orient="row")
    tags = [(name(g, at), tag) for g in range(4) for at in range(SIZE) for tag in (GENRES[g], f"t{at // 5}")]
    friends = [(f"u{user}", f"u{(user + step) % USERS}") for user in range(USERS) for step in (4, 8)]
    data = lm.Dataset(
        events.with_columns(time=NOW - pl.duration(minutes="time")),
        item_tags=pl.DataFrame(tags, ["item_id", "tag"], orient="row"),
        users=pl.DataFrame([{"user_id": f"u{user}", "club": GENRES[user % 4]} for user in range(USERS)]),
        friends=pl.DataFrame(friends, ["user_id", "friend_id"], orient="row"),
    )
    return lm.LikeMinded(as_of=NOW, window=30).fit(data)


def visitor(genre, first):
    rows = [{"item_id": name(genre, first + at), "time": at - 7, "rating": 5} for at in range(6)]
    rows += [{"item_id": name(genre + 1, first), "time": -9, "rating": 1}]
    return lm.Person(events=pl.DataFrame(rows).with_columns(time=NOW + pl.duration(minutes="time")))


@pytest.fixture(scope="module")
def reasons(films):
    """The reasons of many pairs, for users who are away and people in a visit."""
    users = [f"u{user}" for user in range(4)] + [visitor(genre, 5 * genre) for genre in range(4)]
    return pl.concat(
        films.explain(user, item=item).with_columns(user=number, item=pl.lit(item), score=score)
        for number, user in enumerate(users)
        for item, score in films.recommend(user, 80, include_seen=True)["item_id", "score"].rows()[::4]
    )


def test_the_parts_add_up_to_the_score_in_the_list(reasons):
    totals = reasons.group_by("user", "item").agg(pl.sum("contribution"), pl.first("score"))
    np.testing.assert_allclose(totals["contribution"], totals["score"], atol=1e-3)


@pytest.mark.parametrize("reason", WORDS)
def test_the_words_agree_with_the_sign(reasons, reason):
    rows = reasons.filter(reason=reason)
    assert rows.height >= 10
    for part, detail in rows["contribution", "detail"].rows():
        says = [bool(words and pl.Series([detail]).str.contains(words)[0]) for words in WORDS[reason]]
        assert says == [part > 0, part < 0], (part, detail)


def test_the_words_agree_with_what_was_planted(reasons):
    for item, detail in reasons.filter(reason="reception")["item", "detail"].rows():
        assert ("better" in detail) == (int(item[-1]) % 2 == 0), (item, detail)
    for user, item in reasons.filter(reason="dislikes")["user", "item"].rows():
        assert item.startswith(GENRES[(user + 1) % 4])


def test_a_blank_person_has_no_like_minded_users_nor_any_reason_of_their_own(films):
    for item in films.recommend(lm.Person(), 80)["item_id"][::8]:
        found = films.explain(lm.Person(), item=item)
        assert not set(found["reason"]) & {"like-minded users", "friends", *WORDS.keys() - {"reception"}}
        assert not found["detail"].str.contains("like-minded").any()


def test_a_blank_persons_reasons_do_not_speak_of_their_own_taste(films):
    found = pl.concat(films.explain(lm.Person(), item=name(at, at)) for at in range(SIZE))
    assert found.filter(pl.col("detail").str.contains("their own taste"))["detail"].to_list() == []


@pytest.mark.parametrize(
    "known", [{"friends": ["u2", "u6", "u10"]}, {"club": "crime"}], ids=["friends", "attribute"]
)
def test_someone_without_history_still_has_like_minded_users(films, known):
    person = lm.Person(**known)
    items = [name(2, at) for at in range(0, SIZE, 4)]
    found = pl.concat(films.explain(person, item=item) for item in items).filter(reason="like-minded users")
    assert found["contribution"].sum() > 0
    assert found["detail"].str.contains(r"of \d+ like-minded users").all()


def test_a_rankers_parts_add_up_and_a_monotone_features_has_its_values_sign():
    rng, names = np.random.default_rng(0), ["length", "up", "gate", "down", "idle"]
    values = dict(zip(names, rng.normal(size=(5, 3000)).astype(np.float32), strict=True))
    values |= {"length": rng.integers(20, size=300).repeat(10).astype(np.float32), "idle": values["idle"] * 0}
    merit = (
        values["up"] * (1 + (values["gate"] > 0)) + values["gate"] - values["down"] + rng.normal(size=3000)
    )
    labels = merit == merit.reshape(-1, 10).max(axis=1).repeat(10)
    lists = TrainingLists(
        tuple(values),
        np.array(list(values.values())),
        labels,
        np.full(300, 10, np.int32),
        np.ones(300, np.int32),
    )
    features = [Feature(one, monotone=one not in ("length", "down")) for one in names]
    ranker = Ranker.fit([lists], features, RankerSettings({"num_iterations": 20}, "length", 1), 0, 1)
    assert len(ranker.forest)
    for row, score in enumerate(ranker.scores(values)[:100]):
        one = {feature: column[row : row + 1] for feature, column in values.items()}
        baseline, parts = ranker.contributions(one, [[feature] for feature in names])
        assert baseline == pytest.approx(ranker.scores({key: 0 * one[key] for key in one})[0], abs=1e-5)
        assert baseline + parts.sum() == pytest.approx(score, abs=1e-4)
        assert np.sign(parts[1:3]).tolist() == np.sign([one["up"][0], one["gate"][0]]).tolist()
        assert parts[4] == 0
