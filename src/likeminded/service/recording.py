"""The two routes that write to the journal."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, cast

import likeminded as lm
from likeminded.data.feedback import UNTYPED
from likeminded.data.journal import Event, Journal
from likeminded.data.periods import SECOND, instant_text
from likeminded.data.person import EVENTS
from likeminded.io.few_rows import clean_cells
from likeminded.service import bodies, monitoring
from likeminded.service.exchange import Answer, Exchange, clean
from likeminded.service.replies import Refusal, blaming
from likeminded.service.view import View

SUMMARY = "Store what users just did, all of it or none. Once this has replied, every answer reflects it."

_OUTCOMES = "stored", "repeated", "forgotten"
_DEFAULTS = {"time": None, "type": UNTYPED, "weight": 1.0, "rating": None}
_EARLIEST = 631_152_000 * SECOND  # 1990. An earlier time is a placeholder, or in the wrong unit.
_CLOCK_ERROR = 300 * SECOND


def record(view: View, requests: Sequence[bodies.NewEvents]) -> list[Answer | Refusal]:
    """Store the events of several requests with one write to the disk. A bad request is refused alone."""
    checked: list[list[Event] | Refusal] = []
    for body in requests:
        try:
            checked.append(_clean_events(view, body.events))
        except Refusal as refusal:
            checked.append(Refusal(refusal.field, str(refusal)))  # Its traceback would keep the model alive.
    outcomes = iter(_stored(view, list(chain(*(one for one in checked if isinstance(one, list))))))

    def reply(events: list[Event]) -> Answer:
        exchange, own = Exchange(view), list(islice(outcomes, len(events)))
        exchange.note_items(
            event.item_id for event, fate in zip(events, own, strict=True) if fate == "stored"
        )
        return exchange.fields(**{outcome: own.count(outcome) for outcome in _OUTCOMES})

    return [one if isinstance(one, Refusal) else reply(one) for one in checked]


def forget(exchange: Exchange, body: bodies.Forget) -> Answer:
    """Erase users and take items down. Once this has replied, no answer has them."""
    users, items = (
        list(dict.fromkeys(clean(getattr(body, name), name))) for name in ("user_ids", "item_ids")
    )
    if not users and not items:
        raise Refusal("user_ids", "Give user_ids, item_ids or both")
    exchange.note_users(users)
    exchange.note_items(items)
    cast(Journal, exchange.view.journal).forget(users, items)
    return exchange.fields(users=len(users), items=len(items))


def _stored(view: View, events: list[Event]) -> list[str]:
    """Store those events whose user and item the model has not forgotten, and give each one's outcome."""
    erasures, items = view.evidence.erasures, [event.item_id for event in events]
    erased = erasures.holds(event.user_id for event in events) | erasures.holds_items(items)
    is_gone = [gone or item in view.taken_down for gone, item in zip(erased.tolist(), items, strict=True)]
    kept = [event for event, gone in zip(events, is_gone, strict=True) if not gone]
    fates = iter(cast(Journal, view.journal).append(kept) if kept else ())
    outcomes = ["forgotten" if gone else next(fates) for gone in is_gone]
    for outcome, count in Counter(outcomes).items():
        monitoring.EVENTS.labels(outcome).inc(count)
    return outcomes


def _clean_events(view: View, rows: list[bodies.NewEvent]) -> list[Event]:
    """The events as the tables' cleaning reads them. Refuse any that would harm the model when folded."""
    users, items = (
        clean([row.user_id for row in rows], "events"),
        clean([row.item_id for row in rows], "events"),
    )
    cells = (_clean_column([getattr(row, name) for row in rows], name) for name in _DEFAULTS)
    events = list(map(Event._make, zip(users, items, *cells, (row.event_id for row in rows), strict=True)))
    latest, (low, high) = time.time_ns() // 1000 + _CLOCK_ERROR, _rating_scale(view)
    for place, event in enumerate(events):
        if event.time is not None and not _EARLIEST <= event.time <= latest:
            fault = "before 1990" if event.time < _EARLIEST else "in the future"
            message = (
                f"{instant_text(event.time)} is {fault}. Check its clock, unit and zone, or leave it out"
            )
            raise Refusal(f"events.{place}.time", message)
        if event.rating is not None and not low <= event.rating <= high:
            raise Refusal(
                f"events.{place}.rating", f"Give a rating on the model's scale, {low:g} to {high:g}"
            )
    return events


def _clean_column(cells: list[Any], name: str) -> list[Any]:
    """A column in which any cell may be missing. Another stands in for it, so that faults name their row."""
    given = next((cell for cell in cells if cell is not None), None)
    if given is None:
        return [_DEFAULTS[name]] * len(cells)
    filled = {"item_id": ["-"] * len(cells), name: [given if cell is None else cell for cell in cells]}
    with blaming("events"):
        cleaned = clean_cells(filled, EVENTS)[name]
    return [_DEFAULTS[name] if cell is None else value for cell, value in zip(cells, cleaned, strict=True)]


def _rating_scale(view: View) -> tuple[float, float]:
    if scale := view.evidence.feedback.rating_scale:
        return scale
    if isinstance(view.model, lm.SharedInterests):
        return view.model._fitted.parameters.scale.low, view.model._fitted.parameters.scale.high
    return -math.inf, math.inf
