"""Reasons that are fit to show: for each item in a list, the evidence that raised its score most.

A reason is given only if its words hold of the item, and the score would be lower without that evidence.
None names a person, or speaks of fewer than three.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa

from likeminded.core.arrays import NOBODY, Bool, Float32, Int32
from likeminded.core.feature_table import FeatureTable
from likeminded.core.kernels import Csr, Links, Matrix, csr, kernel
from likeminded.core.ranker import Ranker
from likeminded.core.ranking import Ranked
from likeminded.core.threads import scratch
from likeminded.data.evidence import Evidence
from likeminded.data.list_rules import FOR_EXPLORATION
from likeminded.data.vocabulary import Texts
from likeminded.recommend.content import Content
from likeminded.recommend.context import Context, Popularity
from likeminded.recommend.item_neighbours import ItemNeighbours
from likeminded.recommend.item_statistics import ItemStatistics
from likeminded.recommend.last_items import LIKED, RECENT
from likeminded.recommend.neighbours import KINDS, UserNeighbours
from likeminded.recommend.new_items import SETTINGS as NEW_ITEMS
from likeminded.recommend.request import Request
from likeminded.recommend.transitions import Transitions

LINES = {
    "other": "You might like this",
    "explore": "Something to discover",
    "taste": "Matches your taste",
    "content": "Similar to what you watched",
    "again": "You have looked at this before",
    "friends": "Popular with your friends",
    "network": "Popular in your network",
    "groups": "Popular in your groups",
    "like_minded": "Popular with people like you",
    "new": "Newly released",
    "trending": "Trending now",
    "popular": "A popular choice",
    "liked": "Well liked by its viewers",
}
"""By code. An entry's note is a place here, or after them all, the row of an item that the user watched."""

NOTES = {code: place for place, code in enumerate(LINES)}
_WATCHED, _BECAUSE, _UNTITLED = "watched", "Because you watched ", "Because of something you watched"
_FOLLOWED = "Popular with people you follow"
_CODES = Texts.from_list([*LINES, _WATCHED])
_LONGEST_TITLE = 60
_FEWEST_PEOPLE, _LEAST_LIFT = 3, 2
_POPULAR_SHARE, _TRENDING_RATIO = 0.2, 1.5
_POPULAR, _TRENDING, _FRESH = range(3)


class _Claim(NamedTuple):
    """When a reason may be given."""

    code: str
    evidence: str
    """The group of features whose part in the score it has."""

    neighbours: str = ""
    """A kind of which the user has enough, and among whom the item is more popular than among everyone."""

    fact: int = -1
    """Of the item."""

    weight: float = 1.0


_CLAIMS = (  # Of equal parts, the first wins.
    _Claim("taste", "own history"),
    _Claim("taste", "order"),
    _Claim("content", "own tags"),
    _Claim("again", "seen before"),
    _Claim("friends", "friends", "friends"),
    _Claim("network", "friends", "two hops"),
    _Claim("groups", "groups", "group mates"),
    # The vaguer a reason, the larger its part must be. Most items owe much to their popularity.
    _Claim("like_minded", "like-minded users", "like-minded", weight=0.5),
    _Claim("new", "freshness", fact=_FRESH, weight=0.5),
    _Claim("trending", "popularity", fact=_TRENDING, weight=0.15),
    _Claim("popular", "popularity", fact=_POPULAR, weight=0.15),
    _Claim("liked", "reception", weight=0.15),
)
_EVIDENCE = tuple(dict.fromkeys(claim.evidence for claim in _CLAIMS))
_BY_AUDIENCE, _BY_ORDER = range(2)  # The first two claims, for which one of the user's items may be named.
_CLAIM_NOTES = np.array([NOTES[claim.code] for claim in _CLAIMS], np.int32)
_WEIGHTS = np.array([claim.weight for claim in _CLAIMS], np.float32)
_OTHER, _WATCHED_FROM = NOTES["other"], len(LINES)


@dataclass(frozen=True)
class ReasonLines:
    """The words for every note, for one model's items."""

    lines: Texts
    items: Texts

    @classmethod
    def build(cls, evidence: Evidence) -> Self:
        title = (
            pl.col("title").str.replace_all(r"[\p{Cc}\s\u202a-\u202e\u2066-\u2069]+", " ").str.strip_chars()
        )
        cut = title.str.head(_LONGEST_TITLE - 1).str.strip_chars_end() + "…"
        short = pl.when(title.str.len_chars() > _LONGEST_TITLE).then(cut).otherwise(title)
        line = pl.when(title == "").then(pl.lit(_UNTITLED)).otherwise(pl.lit(_BECAUSE) + short)
        because = evidence.given_titles.to_frame("title").select(line).to_series()
        fixed = LINES if evidence.friends is not None else LINES | {"friends": _FOLLOWED}
        return cls(Texts.from_series(pl.concat([pl.Series(list(fixed.values())), because])), evidence.items)

    def columns(self, notes: Int32, hidden: Bool | None) -> dict[str, pa.Array]:
        """The columns of a result. No `hidden` item is named."""
        watched = np.maximum(notes - _WATCHED_FROM, NOBODY)
        if hidden is not None:
            is_hidden = (watched != NOBODY) & hidden[watched]
            notes, watched = np.where(is_hidden, NOTES["taste"], notes), np.where(is_hidden, NOBODY, watched)
        return {
            "reason": self.lines.arrow(notes),
            "reason_code": _CODES.arrow(np.minimum(notes, _WATCHED_FROM)),
            "reason_item_id": self.items.arrow(np.maximum(watched, 0), watched != NOBODY),
        }


def is_popular(popularity: Popularity) -> Bool:
    """The most seen of the items that have been seen at all."""
    return _among_top(popularity.shares) | _among_top(popularity.scores)


def item_facts(context: Context) -> Bool:
    """(items, 3): whether each is popular, trending and fresh."""
    statistics, popular = context.component(ItemStatistics), is_popular(context.popularity)
    trending = np.zeros_like(popular)
    if "trend" in statistics.names:
        trend = statistics.values[:, statistics.names.index("trend")]
        trending = _among_top(trend) & (trend > _TRENDING_RATIO * context.popularity.shares)
    # Without times in the events, there is no telling how long ago the latest item came out.
    fresh = (context.component(Content).freshness > NEW_ITEMS.fresh) & context.all_users.is_dated
    return np.column_stack([popular, trending, fresh])


def _among_top(values: Float32) -> Bool:
    positive = values[values > 0]
    return np.asarray(values >= (np.quantile(positive, 1 - _POPULAR_SHARE) if len(positive) else np.inf))


class ReasonFinder:
    """Holds on to a batch's features until its lists are final, and then finds the reasons of those alone."""

    def __init__(self, facts: Bool, evidence_of: Callable[[str], str]) -> None:
        self._facts, self._evidence_of = facts, evidence_of
        self._scored: list[tuple[int, Request, FeatureTable, Ranker, Float32]] = []
        self._cells = 0

    def keep(self, request: Request, table: FeatureTable, ranker: Ranker, scores: Float32) -> Int32:
        """Give a note for each candidate, by which `with_reasons` will know it."""
        self._scored.append((first := self._cells, request, table, ranker, scores))
        self._cells += len(scores)
        return np.arange(first, self._cells, dtype=np.int32)

    def with_reasons(self, ranked: Ranked) -> Ranked:
        """The lists with their reasons as notes."""
        known_by = np.empty(0, np.int32) if ranked.notes is None else ranked.notes
        notes = np.full(len(known_by), NOTES["explore"], np.int32)  # It stays for `FOR_EXPLORATION` alone.
        for first, request, table, ranker, scores in self._scored:
            (own,) = ((known_by > first + FOR_EXPLORATION) & (known_by < first + len(scores))).nonzero()
            if len(own):
                notes[own] = self._notes(request, table, ranker, scores, known_by[own] - np.int32(first))
        return Ranked(ranked.starts, ranked.rows, ranked.scores, notes)

    def _notes(
        self, request: Request, table: FeatureTable, ranker: Ranker, scores: Float32, cells: Int32
    ) -> Int32:
        context, (evidence, claims) = request.context, _layout(table.names, self._evidence_of)
        parts = ranker.linear_parts(table, cells, evidence, len(_EVIDENCE))
        starts, _, kinds = request.once(context.component(UserNeighbours).neighbours)[0]
        candidates = table.candidates.indptr, table.item_rows
        chosen, owners, without = choose_claims(
            table.matrix,
            cells,
            candidates,
            parts,
            evidence,
            claims,
            _WEIGHTS,
            (starts, kinds),
            self._facts,
            context.popularity.shares,
        )
        lower_scores = ranker.matrix_scores(table.names, without)
        tables = context.component(ItemNeighbours).strongest, context.component(Transitions).strongest
        return name_items(
            chosen,
            lower_scores < scores[cells],
            owners,
            table.item_rows[cells],
            request.last_items,
            (csr(tables[_BY_AUDIENCE]), csr(tables[_BY_ORDER])),
            _CLAIM_NOTES,
            scratch(len(self._facts)),
        )


@lru_cache(maxsize=1024)
def _layout(names: tuple[str, ...], evidence_of: Callable[[str], str]) -> tuple[Int32, Int32]:
    """Each feature's evidence; and for each claim its evidence, feature, lane of neighbours and fact.

    The feature is the share of those neighbours who had the item. What is not needed or not there is -1.
    """
    claims = [
        (
            _EVIDENCE.index(claim.evidence),
            names.index(claim.neighbours) if claim.neighbours in names else -1,
            KINDS.index(claim.neighbours) if claim.neighbours else -1,
            claim.fact,
        )
        for claim in _CLAIMS
    ]
    evidence = [_EVIDENCE.index(one) if one in _EVIDENCE else -1 for one in map(evidence_of, names)]
    return np.array(evidence, np.int32), np.array(claims, np.int32)


@kernel
def choose_claims(
    values: Matrix[Float32],
    cells: Int32,
    candidates: tuple[Int32, Int32],
    parts: Matrix[Float32],
    evidence: Int32,
    claims: Matrix[Int32],
    weights: Float32,
    neighbours: tuple[Int32, Matrix[Float32]],
    facts: Matrix[Bool],
    popularity: Float32,
) -> tuple[Int32, Int32, Float32]:
    """For some candidates: the weightiest claim that holds or -1, their user, and their other features."""
    (starts, items), (neighbour_starts, kinds) = candidates, neighbours
    chosen, owners = np.empty(len(cells), np.int32), np.empty(len(cells), np.int32)
    without, owner = np.empty((len(evidence), len(cells)), np.float32), 0
    for at in range(len(cells)):
        cell, best = cells[at], np.float32(0)
        owner = owner if cell >= starts[owner] else 0
        while cell >= starts[owner + 1]:
            owner += 1
        chosen[at], owners[at] = -1, owner
        for claim in range(len(claims)):
            part = parts[at, claims[claim, 0]] * weights[claim]
            feature, lane, fact = claims[claim, 1], claims[claim, 2], claims[claim, 3]
            least = _LEAST_LIFT * popularity[items[cell]]
            if part <= best or (lane >= 0 and (feature < 0 or values[feature, cell] <= least)):
                continue
            people, link = 0, neighbour_starts[owner]
            while lane >= 0 and people < _FEWEST_PEOPLE and link < neighbour_starts[owner + 1]:
                people, link = people + (kinds[link, lane] > 0), link + 1
            if (lane < 0 or people == _FEWEST_PEOPLE) and (fact < 0 or facts[items[cell], fact]):
                chosen[at], best = claim, part
    for feature in range(len(evidence)):
        for at in range(len(cells)):
            is_claimed = chosen[at] >= 0 and evidence[feature] == claims[chosen[at], 0]
            without[feature, at] = 0 if is_claimed else values[feature, np.uint32(cells[at])]
    return chosen, owners, without


@kernel
def name_items(
    chosen: Int32,
    holds: Bool,
    owners: Int32,
    items: Int32,
    history: Links,
    tables: tuple[Csr, Csr],
    claim_notes: Int32,
    places: Int32,
) -> Int32:
    """Each entry's note. For the first two claims, it is the user's item that gives most by that table.

    A user's entries are together. `places` has a zero for each item, and is left so.
    """
    link_starts, links, weights = history
    notes, most = np.empty(len(chosen), np.int32), np.zeros(len(chosen), np.float32)
    first = 0
    while first < len(chosen):
        end = first
        while end < len(chosen) and owners[end] == owners[first]:
            notes[end] = claim_notes[chosen[end]] if chosen[end] >= 0 and holds[end] else _OTHER
            end += 1
        for claim in range(len(tables)):
            (starts, columns, values), lane, wanted = (
                tables[claim],
                RECENT if claim == _BY_ORDER else LIKED,
                0,
            )
            for at in range(first, end):
                places[items[at]] = (at + 1) * (chosen[at] == claim and holds[at])
                wanted += places[items[at]] > 0
            for link in range(link_starts[owners[first]], link_starts[owners[first] + 1] if wanted else 0):
                weight, own = weights[link, lane], links[link]
                for cell in range(starts[own], starts[own + 1] if weight > 0 else 0):
                    at = places[np.uint32(columns[np.uint32(cell)])] - 1
                    if at >= 0 and weight * values[cell] > most[at]:
                        most[at], notes[at] = weight * values[cell], _WATCHED_FROM + own
        for at in range(first, end):
            places[items[at]] = 0
        first = end
    return notes
