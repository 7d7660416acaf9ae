"""Each event's role: at a fit, for a person, after an update, and in a model file."""

import copy

import polars as pl
import pytest
from fixtures import table

import likeminded as lm
from likeminded.data.feedback import Feedback, Role
from likeminded.data.periods import DAY, Periods, active_count, cut
from likeminded.data.person import records_of

GOAL, POSITIVE, NEUTRAL, NEGATIVE, IGNORED = Role
TYPED = table(
    "user_id item_id type",
    "a 1 View-Item, a 2 PURCHASE, a 3 zoom, a 4 thumbs_down, a 5 impression, b 1 view_item, b 2 purchase",
)


def one_user(**columns):
    count = len(next(iter(columns.values())))
    return pl.DataFrame({"user_id": "a", "item_id": range(count), **columns})


def roles(events, goal=None, method="best", **settings):
    evidence, _ = cut(lm.Dataset(events, **settings), Periods(), Feedback.parse(goal, method))
    return evidence.roles(evidence.events).tolist()


def stored(model):
    """Each stored event's user, item, type, weight and role."""
    evidence = model._fitted.evidence
    events = evidence.events
    texts = evidence.users.texts(events.left), evidence.items.texts(events.right)
    types = evidence.event_types.texts(events.columns["type"])
    return list(zip(*texts, types, events.amount, evidence.roles(events), strict=True))


@pytest.fixture(scope="module")
def fitted():
    data = lm.Dataset(TYPED, event_types={"Zoom": "negative"}, rating_scale=(1, 10))
    return lm.LikeMinded(goal="Purchase").fit(data)


@pytest.fixture
def shop(fitted):
    return copy.copy(fitted)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [GOAL, GOAL, NEUTRAL, NEGATIVE, IGNORED]),
        ({"goal": "purchase"}, [POSITIVE, GOAL, NEUTRAL, NEGATIVE, IGNORED]),
        ({"goal": ["purchase", "view item"]}, [GOAL, GOAL, NEUTRAL, NEGATIVE, IGNORED]),
        ({"method": "paper"}, [GOAL, GOAL, GOAL, GOAL, IGNORED]),
        (
            {"event_types": {"ZOOM": "positive", "view_item": "ignored"}},
            [IGNORED, GOAL, GOAL, NEGATIVE, IGNORED],
        ),
    ],
)
def test_types(settings, expected):
    assert roles(TYPED, **settings)[:5] == expected


@pytest.mark.parametrize(
    ("ratings", "scale", "negative"),
    [
        ([1, 2, 3, 5], None, [1, 2]),
        ([4, 5], None, []),
        ([0.5, 2.5, 3], None, [0.5, 2.5]),
        ([1, 5, 6, 10], None, [1, 5]),
        ([0, 1], None, [0]),
        ([1, 1], None, []),
        ([-1, 0, 1], None, [-1]),
        ([20, 50, 90], None, [20]),
        ([2, 5000], None, []),
        ([1, 2, 3], (1, 3), [1]),
    ],
)
def test_a_rating_below_the_middle_of_its_scale_is_negative(ratings, scale, negative):
    found = roles(one_user(rating=[*map(float, ratings), None]), rating_scale=scale)
    assert found == [NEGATIVE if rating in negative else GOAL for rating in ratings] + [GOAL]


def test_a_weight_of_0_is_ignored_unless_the_event_is_negative():
    events = one_user(
        type=["view", "view", "skip", "view", "impression"], weight=[1, 0, 0, 0, 1], rating=[5, 5, None, 1, 1]
    )
    assert roles(events) == [GOAL, IGNORED, NEGATIVE, NEGATIVE, IGNORED]


@pytest.mark.parametrize(
    ("columns", "goal", "message"),
    [
        ({"type": ["movie", "series", None]}, None, "none of 'movie', 'series' is known.*drop the column"),
        ({"type": ["view", "zoom"]}, "buy", "'buy' is not a type in it. Choose among 'view'"),
        ({"type": ["view", "zoom"]}, "zoom", "'zoom' is read as neutral.*event_types="),
        ({"weight": [1]}, "buy", "no type column"),
        ({"weight": [0, 0]}, None, "no positive event: each one has a weight of 0"),
        ({"rating": [1, 2]}, None, "below the middle of 1 to 5.*rating_scale"),
        ({"type": ["view", "buy"], "weight": [1, 0]}, "buy", "no positive buy event"),
    ],
)
def test_events_that_lead_nowhere_are_refused(columns, goal, message):
    with pytest.raises(lm.DataError, match=message):
        roles(one_user(**columns), goal)


@pytest.mark.parametrize("settings", [{"goal": "buy", "method": "paper"}, {"goal": ""}, {"goal": [None]}])
def test_a_goal_that_makes_no_sense_is_refused(settings):
    with pytest.raises(lm.UsageError, match="goal"):
        lm.LikeMinded(**settings)


def test_only_positive_events_make_a_user_active():
    events = table(
        "user_id item_id type time", "a x view 2025-01-01, b x view 2025-01-09, c x skip 2025-01-09"
    )
    assert active_count(*cut(lm.Dataset(events), Periods(window=DAY))) == 1


def test_a_persons_words_count_though_the_data_lacks_them(shop):
    state = shop._fitted
    rows = [{"item_id": 1, "action": word} for word in ("Dislike", "purchase", "view", "wave")]
    people = [lm.Person(events=rows), lm.Person(events=[1]), lm.Person(events=[{"item_id": 1, "rating": 5}])]
    events = records_of(people, state.evidence, state.settings.periods).events
    assert state.evidence.roles(events).tolist() == [NEGATIVE, GOAL, POSITIVE, NEUTRAL, GOAL, NEGATIVE]
    assert shop.unmatched(people[0]) == ["types of event ('wave')"]


def test_an_update_keys_rows_by_type_and_takes_in_new_words(shop):
    shop.update(
        events=table("user_id item_id type", "b 1 add_to_cart, b 1 ViewItem, b 3 hide"), amounts="add"
    )
    assert stored(shop)[5:] == [
        ("b", "1", "addtocart", 1, POSITIVE),
        ("b", "1", "viewitem", 2, POSITIVE),
        ("b", "2", "purchase", 1, GOAL),
        ("b", "3", "hide", 1, NEGATIVE),
    ]
    assert "New types of event, read as positive: 'addtocart'; negative: 'hide'." in shop.notes


def test_a_batch_without_types_is_no_goal_and_keeps_the_scale(shop):
    shop.update(events=table("user_id item_id rating", "c 1 4, c 2 9"))
    assert stored(shop)[-2:] == [("c", "1", "", 1, NEGATIVE), ("c", "2", "", 1, POSITIVE)]
    assert any("no type column" in note for note in shop.notes)


def test_a_model_without_types_takes_them_in_unless_they_are_something_else():
    model = lm.LikeMinded().fit(lm.Dataset(table("user_id item_id", "a x, b x")))
    with pytest.raises(lm.DataError, match="none of 'movie'"):
        model.update(events=table("user_id item_id type", "a y movie"))
    model.update(events=table("user_id item_id type", "a x dislike"))
    assert stored(model) == [
        ("a", "x", "", 1, GOAL),
        ("a", "x", "dislike", 1, NEGATIVE),
        ("b", "x", "", 1, GOAL),
    ]


@pytest.mark.parametrize("stale", [False, True])
def test_a_file_keeps_goals_types_and_scale(shop, tmp_path, monkeypatch, stale):
    shop.save(tmp_path / "m.lm")
    monkeypatch.setattr(shop.STATE, "VERSION", shop.STATE.VERSION + stale)
    again = lm.load(tmp_path / "m.lm")
    assert stored(again) == stored(shop)
    summary = again.summary
    assert (summary["goals"], summary["rating_scale"]) == (["purchase"], [1, 10])
    assert summary["event_types"]["zoom"] == "negative"
    assert stored(again.forget("a")) == [("b", "1", "viewitem", 1, POSITIVE), ("b", "2", "purchase", 1, GOAL)]


def test_the_ratings_model_reads_typed_ratings_as_untyped_ones():
    events = table(
        "user_id item_id type rating", "a x film 1, a x clip 4, a y film 2, b x film 5, b y clip 1"
    )
    typed, plain = (lm.SharedInterests().fit(lm.Dataset(rows)) for rows in (events, events.drop("type")))
    assert typed.predict([("a", "x"), ("b", "y")]).equals(plain.predict([("a", "x"), ("b", "y")]))


def test_check_counts_how_events_are_read():
    events = one_user(
        type=["view", "view", "view", "buy", "zoom"], weight=[1, 0, 0, 1, 1], rating=[2, *[None] * 4]
    )
    overview = lm.check(lm.Dataset(events), goal="buy")
    assert overview.feedback.rows() == [
        ("buy", None, "goal", 1),
        ("zoom", None, "neutral", 1),
        ("view", "rated below 3 on 1 to 5", "negative", 1),
        ("view", "weight 0", "ignored", 2),
    ]
    assert "'zoom'" in overview.warnings[0]
    assert "Most 'view' events are ignored" in overview.warnings[1]
    refused = lm.check(lm.Dataset(one_user(type=["movie"])))
    assert (len(refused.problems), refused.feedback.rows()) == (1, [("movie", None, "neutral", 1)])
    assert "No usual scale" in lm.check(lm.Dataset(one_user(rating=[1, 9999]))).warnings[0]
    assert lm.check(lm.Dataset(one_user(weight=[2]))).feedback.is_empty()


def test_ratings_that_are_all_1_settle_no_scale_and_later_stars_do():
    events = table("user_id item_id rating", "a x 1, b x 1, b y 1")
    model = lm.LikeMinded().fit(lm.Dataset(events))
    assert model._fitted.evidence.feedback.rating_scale is None
    model.update(events=table("user_id item_id rating", "c x 5, d y 4, d x 2"))
    assert model._fitted.evidence.feedback.rating_scale == (1, 5)


def test_a_first_batch_of_types_needs_one_known_word_and_forgetting_drops_its_words():
    model = lm.LikeMinded().fit(lm.Dataset(table("user_id item_id", "a x, b x, b y")))
    with pytest.raises(lm.DataError, match="'movie'"):
        model.update(events=table("user_id item_id type", "c x movie"))
    model.update(events=table("user_id item_id type", "a y dislike, c x zoom"))
    assert model.summary["event_types"].keys() == {"", "dislike", "zoom"}
    assert model.forget("c").summary["event_types"].keys() == {"", "dislike"}
