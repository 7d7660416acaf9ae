"""Warming a model up. First answers compile kernels and build indexes, so they are slow."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from likeminded.core.errors import DataError, UsageError
from likeminded.service.endpoints import ENDPOINTS
from likeminded.service.replies import Refusal
from likeminded.service.view import View


def warm_up(view: View) -> None:
    """Put each kind of request to the model once, by the way that real ones take."""
    endpoints = {one.path: one for one in ENDPOINTS if one.kind in (None, type(view.model))}
    for path, *requests in _batches(view):
        if endpoint := endpoints.get(path):
            with suppress(Refusal, DataError, UsageError):  # Some data cannot answer some questions.
                endpoint.answer(
                    view, [endpoint.body and endpoint.body.model_validate(one) for one in requests]
                )


def _batches(view: View) -> Iterator[tuple[Any, ...]]:
    """A route's path, and the bodies of requests that share a call."""
    users, item = [*view.examples["user_id"]], view.evidence.items.series[0]
    known = {"user_ids": users}
    people: list[dict[str, Any]] = [{"person": {"events": [item]}}, {"person": {"friends": users}}]
    for some in [known], people, [known, *people]:
        yield "/recommend", *some
    for name in "only", "exclude":
        yield "/recommend", *({**one, name: [item]} for one in (known, *people))
    for path in "/similar", "/interests", "/suggest-friends":
        yield path, known
    yield "/score", {"pairs": [{"user_id": users[0], "other_id": user} for user in users]}
    yield "/explain", {"user_id": users[0], "other_id": users[-1]}
    yield "/explain", {"user_id": users[0], "item_id": item}
    yield "/predict", {"pairs": [{"user_id": user, "item_id": item} for user in users]}
    yield "/search", {"kind": "items", "text": "a b"}
    yield "/model", None
