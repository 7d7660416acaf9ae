"""Each question, as a call of the public API. A docstring here is its route's description."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

import likeminded as lm
from likeminded.service import bodies, limits, replies
from likeminded.service.asking import Asking, ids, items
from likeminded.service.opening import AnyModel, examples
from likeminded.service.refusals import Refusal, blaming
from likeminded.service.replies import Results


def recommend(model: AnyModel, body: bodies.Recommend, users: object) -> pl.DataFrame:
    """The items to show each user."""
    only, exclude = items(body.only, "only"), items(body.exclude, "exclude")
    more = _for_ratings(model, min_ratings=body.min_ratings)
    with blaming("only", lm.DataError):
        return model.recommend(
            users, body.k, only=only, exclude=exclude, include_seen=body.include_seen, **more
        )


def similar(model: lm.LikeMinded, body: bodies.Similar, users: object) -> pl.DataFrame:
    """The active users most like each user."""
    return model.similar(users, body.k, exact=body.exact)


def suggest_friends(model: lm.LikeMinded, body: bodies.Lists, users: object) -> pl.DataFrame:
    """Whom each user may want to link to."""
    return model.suggest_friends(users, body.k)


def interests(model: AnyModel, body: bodies.Interests, users: object) -> pl.DataFrame:
    """Each user's strongest tags. With a ratings model, those of their individual and their shared taste."""
    with blaming("by", lm.DataError):
        return model.interests(users, **_given(k=body.k), **_for_ratings(model, by=body.by))


def score(model: lm.LikeMinded, body: bodies.Score) -> str:
    """How alike the two users of each pair are."""
    asking = Asking(model)
    with blaming("pairs" if body.pairs else "person"):
        pairs = asking.pairs(body, "other_id")
        rows = model.score(pairs)
    asking.note_users(one for pair in pairs for one in pair)
    return asking.reply(rows)


def explain(model: lm.LikeMinded, body: bodies.Explain) -> str:
    """Parts that add up to a pair's similarity, or to an item's score. For operators."""
    asking = Asking(model)
    user, other = asking.one(body), body.other_id and ids([body.other_id], "other_id").item()
    with blaming("item_id", lm.DataError), blaming("person", lm.UsageError):
        rows = model.explain(user, other=other, item=body.item_id)
    asking.note_users([user, other] if other else [user])
    return asking.reply(rows)


def lookalike(model: lm.LikeMinded, body: bodies.Lookalike) -> str:
    """The users most like a set of seeds."""
    asking, seeds, exclude = Asking(model), ids(body.seeds, "seeds"), ids(body.exclude, "exclude")
    people = [asking.person(person, f"people.{at}") for at, person in enumerate(body.people)]
    named = [*seeds, *people] if people else seeds
    with blaming("seeds", lm.DataError), blaming("people", lm.UsageError):
        test = {"lift": model.lookalike_lift(named, body.k, exclude=exclude).to_dicts()} if body.lift else {}
        rows = model.lookalike(named, body.k, exclude=exclude)
    unknown_seeds = asking.note_users(seeds, "seeds")
    asking.note_users(exclude, "exclude")
    return asking.reply(rows, unknown_seeds=unknown_seeds, **test)


def predict(model: lm.SharedInterests, body: bodies.Predict) -> str:
    """The rating that each user would give the item."""
    asking = Asking(model)
    with blaming("pairs" if body.pairs else "person"):
        pairs = asking.pairs(body, "item_id")
        rows = model.predict(pairs, level=body.level)
    asking.note_users(user for user, _ in pairs)
    asking.note_items([item for _, item in pairs])
    return asking.reply(rows)


def influencers(model: lm.SharedInterests, body: bodies.Influencers) -> str:
    """The users who together reach the most likely adopters."""
    with blaming("item_id"):
        return Asking(model).reply(model.influencers(body.item_id, body.k))


def controversial(model: lm.SharedInterests, body: bodies.Controversial) -> str:
    """The most divisive items, and who likes them most."""
    rows = model.controversial(body.k, fans=body.fans, **_given(min_ratings=body.min_ratings))
    return Asking(model).reply(rows)


def titles(model: AnyModel, body: bodies.Titles) -> str:
    """The titles of those items that the data knows."""
    asking, asked = Asking(model), ids(body.item_ids, "item_ids")
    asking.note_items(asked)
    return asking.reply(asked.to_frame("item_id").join(model.items, "item_id", maintain_order="left"))


def describe(model: AnyModel, _: None) -> str:
    """The model in use: its settings and size, the attributes that a person may have, and a few users."""
    attributes, users = model.attributes.to_dicts(), examples(model).to_dicts()
    return json.dumps(
        {"kind": model.KIND, "summary": model.summary, "attributes": attributes, "examples": users}
    )


def _given(**options: object) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _for_ratings(model: AnyModel, **options: object) -> dict[str, Any]:
    given = _given(**options)
    if given and not isinstance(model, lm.SharedInterests):
        raise Refusal(next(iter(given)), "Only a ratings model takes this: leave it out")
    return given


@dataclass(frozen=True)
class Question:
    path: str
    ask: Callable[..., Any]
    """With a body of `Lists`, it gives the rows for some users. With any other, the whole reply."""
    body: type[bodies.Body] | None
    reply: Any
    kind: type[AnyModel] | None = None
    body_bytes: int = limits.BODY_BYTES


QUESTIONS = (
    Question("/recommend", recommend, bodies.Recommend, Results[replies.Recommended]),
    Question("/similar", similar, bodies.Similar, Results[replies.Neighbour], lm.LikeMinded),
    Question("/score", score, bodies.Score, Results[replies.Scored], lm.LikeMinded),
    Question("/explain", explain, bodies.Explain, Results[replies.Reason], lm.LikeMinded),
    Question(
        "/lookalike",
        lookalike,
        bodies.Lookalike,
        replies.Audience,
        lm.LikeMinded,
        limits.LOOKALIKE_BODY_BYTES,
    ),
    Question("/suggest-friends", suggest_friends, bodies.Lists, Results[replies.Suggested], lm.LikeMinded),
    Question("/interests", interests, bodies.Interests, Results[replies.Interest | replies.RatedInterest]),
    Question("/predict", predict, bodies.Predict, Results[replies.Predicted], lm.SharedInterests),
    Question(
        "/influencers", influencers, bodies.Influencers, Results[replies.Influencer], lm.SharedInterests
    ),
    Question("/controversial", controversial, bodies.Controversial, Results[replies.Fan], lm.SharedInterests),
    Question("/titles", titles, bodies.Titles, Results[replies.Title]),
    Question("/model", describe, None, replies.Description),
)
