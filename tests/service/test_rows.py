"""The service, the commands and Python give the same rows."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from fixtures import one_of_each_basis

import likeminded as lm
from likeminded.cli.main import app

ZOE = {
    "user_id": "zoe",
    "age": 24,
    "friends": ["u2", "u7"],
    "messages": {"u2": 12},
    "events": [{"item_id": "v1", "time": "2025-02-20", "type": "like", "rating": 5}],
}
SEEDS = [f"u{number}" for number in range(10, 50)]
FILES = {
    "items.csv": "item_id\nv1\nv2\nv3\nv4",
    "each.csv": "user_id,item_id\nu2,v1\nu2,v5\nu7,v9",
    "pairs.csv": "user_id,other_id,item_id\nu2,u7,v1\nzoe,u9,v2\ntypo,u2,v3\nzoe,u2,v1",
    "seeds.csv": "\n".join(["user_id", *SEEDS]),
    "users.csv": "user_id\nu2\nu7",
    "events.csv": "user_id,item_id\nu2,v3\nnew,v4",
}
EVENTS = [{"user_id": "u2", "item_id": "v3"}, {"user_id": "new", "item_id": "v4"}]
RULES = {"where": "item_id < 'v5'", "max_per": {"title": 1}, "offset": 3, "titles": True}
RULE_WORDS = """--where "item_id < 'v5'" --max-per title=1 --offset 3 --titles"""
ITEMS, zoe = ["v1", "v2", "v3", "v4"], lm.Person(**ZOE)
WHO = [{"user_id": "u2"}, {"person": ZOE}, {"user_id": "typo"}, {"person": ZOE}]


def pairs(column, ids):
    return [{**batch, column: one} for batch, one in zip(WHO, ids, strict=True)]


QUESTIONS = [
    ("recommend --user u2", {"user_id": "u2"}, lambda model: model.recommend("u2")),
    ("recommend --person zoe.json -k 3", {"person": ZOE, "k": 3}, lambda model: model.recommend(zoe, 3)),
    (
        "recommend --users users.csv --only items.csv --include-seen",
        {"user_ids": ["u2", "u7"], "only": ITEMS, "include_seen": True},
        lambda model: model.recommend(["u2", "u7"], only=ITEMS, include_seen=True),
    ),
    (
        "recommend --users users.csv --exclude each.csv -k 200",
        {"user_ids": ["u2", "u7"], "exclude": {"u2": ["v1", "v5"], "u7": ["v9"]}, "k": 200},
        lambda model: model.recommend(["u2", "u7"], 200, exclude=Path("each.csv")),
    ),
    ("similar --user u7 --exact", {"user_id": "u7", "exact": True}, lambda m: m.similar("u7", exact=True)),
    (
        f"recommend --user u2 {RULE_WORDS} --explore 0.2 --reasons",
        {"user_id": "u2", **RULES, "explore": 0.2, "reasons": True},
        lambda model: model.recommend("u2", **RULES, explore=0.2, reasons=True),
    ),
    (
        "recommend --user new --events events.csv",
        {"user_id": "new", "events": ["v4"]},
        lambda model: model.recommend("new", events=["v4"]),
    ),
    (
        "suggest-friends --user u9 --exclude users.csv --events events.csv",
        {"user_id": "u9", "exclude": ["u2", "u7"], "events": EVENTS},
        lambda model: model.suggest_friends("u9", exclude=["u2", "u7"]),
    ),
    (
        "explain --user u2 --other new --events events.csv",
        {"user_id": "u2", "other_id": "new", "events": [{"item_id": "v3"}, EVENTS[1]]},
        lambda model: model.explain("u2", other="new", events=EVENTS),
    ),
    (
        f"similar-items --items items.csv {RULE_WORDS}",
        {"item_ids": ITEMS, **RULES},
        lambda model: model.similar_items(ITEMS, **RULES),
    ),
    (
        "users-for --item v1 -k 2000 --exclude users.csv",
        {"item_id": "v1", "k": 2000, "exclude": ["u2", "u7"]},
        lambda model: model.users_for("v1", 2000, exclude=["u2", "u7"]),
    ),
    (
        f"ratings recommend --user u2 --events events.csv {RULE_WORDS}",
        {"user_id": "u2", "events": {"v3": 1}, **RULES},
        lambda model: model.recommend("u2", events=EVENTS, **RULES),
    ),
    ("similar --person zoe.json", {"person": ZOE}, lambda model: model.similar(zoe)),
    ("interests --user typo", {"user_id": "typo"}, lambda model: model.interests("typo")),
    ("suggest-friends --user u2 -k 4", {"user_id": "u2", "k": 4}, lambda m: m.suggest_friends("u2", 4)),
    (
        "score --pairs pairs.csv --person zoe.json",
        {"pairs": pairs("other_id", ["u7", "u9", "u2", "u2"])},
        lambda model: model.score([("u2", "u7"), (zoe, "u9"), ("typo", "u2"), (zoe, "u2")]),
    ),
    (
        "explain --user u2 --other u7",
        {"user_id": "u2", "other_id": "u7"},
        lambda m: m.explain("u2", other="u7"),
    ),
    (
        "explain --person zoe.json --item v3",
        {"person": ZOE, "item_id": "v3"},
        lambda m: m.explain(zoe, item="v3"),
    ),
    (
        "lookalike --seeds seeds.csv --exclude users.csv --person zoe.json",
        {"seeds": SEEDS, "people": [ZOE], "exclude": ["u2", "u7"]},
        lambda model: model.lookalike([*SEEDS, zoe], exclude=["u2", "u7"]),
    ),
    (
        "ratings predict --pairs pairs.csv --person zoe.json --level 0.8",
        {"pairs": pairs("item_id", ["v1", "v2", "v3", "v1"]), "level": 0.8},
        lambda model: model.predict([("u2", "v1"), (zoe, "v2"), ("typo", "v3"), (zoe, "v1")], level=0.8),
    ),
    (
        "ratings recommend --user u2 --min-ratings 20",
        {"user_id": "u2", "min_ratings": 20},
        lambda model: model.recommend("u2", min_ratings=20),
    ),
    (
        "ratings interests --user u2 --by item",
        {"user_id": "u2", "by": "item"},
        lambda m: m.interests("u2", by="item"),
    ),
    ("ratings influencers --item v1 -k 3", {"item_id": "v1", "k": 3}, lambda m: m.influencers("v1", 3)),
]


@pytest.mark.parametrize(("command", "body", "ask"), QUESTIONS, ids=[question[0] for question in QUESTIONS])
def test_three_ways_in_agree(request, tmp_path, monkeypatch, command, body, ask):
    monkeypatch.chdir(tmp_path)
    for name, text in (FILES | {"zoe.json": json.dumps(ZOE)}).items():
        Path(name).write_text(text)
    words = shlex.split(command)
    ratings = words[0] == "ratings"
    served = request.getfixturevalue("ratings_server" if ratings else "server")
    expected = ask(request.getfixturevalue("best_ratings" if ratings else "best_model")).to_dicts()
    app([*words, str(served.path), "-o", "rows.parquet"], standalone_mode=False)
    assert expected
    assert (
        served.ask(f"/{words[ratings]}", body).rows == expected == pl.read_parquet("rows.parquet").to_dicts()
    )
    assert served.metric("prepared") == served.prepared > 0, "the warm-up left something to a first request"


@pytest.mark.parametrize(("kind", "ids"), [("user", ["u2", "u7"]), ("item", ITEMS)])
def test_vectors_lose_no_digit(server, best_model, kind, ids):
    expected = best_model.vectors(**{f"{kind}s": ids})
    assert pl.DataFrame(server.ask("/vectors", {f"{kind}_ids": ids}).rows, expected.schema).equals(expected)


def test_one_pair_needs_no_list(server, best_model, ratings_server, best_ratings):
    scored = server.ask("/score", {"person": ZOE, "other_id": "u7"})
    predicted = ratings_server.ask("/predict", {"user_id": "u2", "item_id": "v1"})
    assert scored.rows == best_model.score([(zoe, "u7")]).to_dicts()
    assert predicted.rows == best_ratings.predict([("u2", "v1")]).to_dicts()


@pytest.mark.parametrize("name", ["recommend", "similar", "suggest_friends", "interests"])
def test_requests_at_once_each_get_their_own_rows(server, best_model, name):
    users = one_of_each_basis(best_model, 2)
    asked = [[user] for user in users] + [users[:3], users[2::-1], ["u2", " u2 ", 7, "7.0", 'a\n"b'], [" "]]
    bodies = [{"user_ids": some, "k": k} for some in asked for k in (3, 4)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(lambda body: server.ask(f"/{name.replace('_', '-')}", body), bodies))
    assert [reply.fault for reply in replies[-2:]] == [(422, "user_ids")] * 2
    for body, reply in zip(bodies[:-2], replies, strict=False):
        assert reply.rows == getattr(best_model, name)(body["user_ids"], body["k"]).to_dicts()


def test_what_was_passed_over_is_reported(server, best_model):
    audience = server.ask(
        "/lookalike", {"seeds": [*SEEDS, "typo", "typo", "slip"], "k": 5, "lift": True}
    ).json
    assert audience["unknown_seeds"] == 2
    assert audience["lift"] == best_model.lookalike_lift(SEEDS, 5).to_dicts()
    newcomer = server.ask("/recommend", {"person": {"friends": ["u2", "typo"]}}).json
    assert newcomer["unmatched"] == ["1 of 2 friends ('typo')"]
    assert server.ask("/explain", {"user_id": "u2", "other_id": "typo"}).json["unmatched"] == ["user 'typo'"]


@pytest.mark.parametrize(
    ("path", "body", "unmatched"),
    [
        ("/recommend", {"user_id": "u2", "only": ITEMS, "exclude": {"u7": ["v1"]}}, None),
        (
            "/recommend",
            {"user_id": "u2", "only": [" v1", "x", "x ", 0]},
            ["item 'x' in only", "item '0' in only"],
        ),
        ("/recommend", {"person": {}, "exclude": ["x"]}, ["item 'x' in exclude"]),
        ("/recommend", {"person": {}, "only": {"person-1": ["v1"]}, "exclude": []}, None),
        ("/recommend", {"person": ZOE, "only": {"zoe": ["v1"], "x": ["v2"]}}, ["user 'x' in only"]),
        (
            "/recommend",
            {"user_ids": ["u2", "x"], "only": {"u2": ["v1", "y"]}, "exclude": {"z": ["v1"]}},
            ["item 'y' in only", "user 'z' in exclude", "user 'x'"],
        ),
        *((path, {"user_id": "x"}, ["user 'x'"]) for path in ("/similar", "/interests", "/suggest-friends")),
        ("/score", {"pairs": pairs("other_id", ["x", "u7", "u2", "x"])}, ["user 'x'", "user 'typo'"]),
        (
            "/lookalike",
            {"seeds": ["u2", "x"], "exclude": ["u7", "y"]},
            ["user 'x' in seeds", "user 'y' in exclude"],
        ),
        ("/predict", {"user_id": "x", "item_id": "y"}, ["user 'x'", "item 'y'"]),
        ("/predict", {"pairs": [{"person": {}, "item_id": one} for one in ("v1", "y")]}, ["item 'y'"]),
        (
            "/recommend",
            {"user_ids": ["u2", "u7"], "events": [{"user_id": "x", "item_id": "y"}]},
            ["item 'y' in events", "user 'x' in events"],
        ),
        ("/similar", {"user_id": "u2", "exclude": ["u7", "x"]}, ["user 'x' in exclude"]),
        ("/similar", {"person": {"blocks": ["u7", "x"]}}, ["1 of 2 blocks ('x')"]),
        ("/similar-items", {"item_id": "x", "only": ["v1", "y"]}, ["item 'y' in only", "item 'x'"]),
        ("/users-for", {"item_ids": ["v1", "x"], "exclude": ["y"]}, ["user 'y' in exclude", "item 'x'"]),
        ("/vectors", {"user_ids": ["u2", "x"]}, ["user 'x'"]),
        ("/vectors", {"item_ids": ["x"]}, ["item 'x'"]),
        ("/titles", {"item_ids": ["v1", "x"]}, ["item 'x'"]),
        ("/titles", {"item_ids": []}, None),
    ],
)
def test_every_unknown_id_is_reported(server, ratings_server, path, body, unmatched):
    reply = (ratings_server if path == "/predict" else server).ask(path, body)
    assert reply.status == 200
    assert reply.json.get("unmatched") == unmatched


def test_text_is_an_id_and_never_a_path(server, tmp_path):
    (file := tmp_path / "ids.csv").write_text("user_id,other_id,item_id\nu2,u7,v1")
    assert {row["basis"] for row in server.ask("/similar", {"user_id": str(file)}).rows} == {"unknown"}
    for path, field in ("/score", "pairs"), ("/lookalike", "seeds"), ("/similar", "user_ids"):
        assert server.ask(path, {field: str(file)}).fault == (422, field)
    assert server.ask("/recommend", {"user_id": "u2", "only": str(file)}).fault == (422, "only")
