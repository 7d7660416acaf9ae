"""Candidates for friendship, and what ties each to the user. Training and answering both read them here."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import (
    NOBODY,
    Array,
    Float32,
    Sparse,
    cell_rows,
    marked,
    ones,
    row_sizes,
    scaled_columns,
    shares,
    take_rows,
    tidy,
    union,
    unit_rows,
    with_values,
)
from likeminded.data.evidence import Attribute, Evidence
from likeminded.data.snapshot import Snapshot
from likeminded.products import largest_products, paired_dots, values_at
from likeminded.ranking import largest
from likeminded.recommending.friends.directory import Directory
from likeminded.recommending.offers import Offer
from likeminded.similarity.circles import Around, without_self
from likeminded.similarity.profiles import Profiler
from likeminded.similarity.tastes import lone_sources, trust_in

_MOST_CONTACTS = 1000
_MOST_ITEMS = 200
_MOST_GROUPS = 50
_CANDIDATES = {"contacts": 30, "two hops": 80, "three hops": 40, "items": 30, "groups": 30, "segments": 15}
_MATES = 100
_CLOSENESS = (
    "common contacts",
    "Adamic-Adar",
    "resource allocation",
    "contacts' cosine",
    "three hops",
    "four hops",
    "linked to like-minded users",
    "linked to group mates",
    "already a contact",
    "messages",
    "groups",
    "items",
    "tags",
    "circle's items",
    "attributes in common",
)
_AMOUNTS = ("admirers", "their friends", "their history", "their recent items", "own friends", "own history")


@dataclass(frozen=True)
class Ties:
    """Some users, a row each, and those near them by each kind of tie."""

    directory: Directory
    evidence: Evidence
    everyone: Snapshot
    profiler: Profiler
    who: Snapshot
    around: Around
    items: Sparse  # Their rarest.
    mates: dict[str, Sparse]  # By the directory's kinds of key.

    @classmethod
    def of(
        cls, directory: Directory, evidence: Evidence, everyone: Snapshot, profiler: Profiler, who: Snapshot
    ) -> Self:
        around = directory.circles.around(who)
        items = _rarest(who.seen, directory)
        keys = {"items": items, "groups": largest(around.blocks["groups"], _MOST_GROUPS)}
        keys["segments"] = around.blocks["segments"]
        mates = {
            name: without_self(largest_products(keys[name], holders, _MATES), who.user_rows)
            for name, holders in directory.holders.items()
        }
        return cls(directory, evidence, everyone, profiler, who, around, items, mates)

    def candidates(self, admired: int) -> Sparse:
        """Never oneself or a friend. The `admired` most admired of all others keep every list full."""
        who, inside = self.who, np.flatnonzero(self.who.user_rows != NOBODY)
        barred = tidy(who.friends + marked(inside, who.user_rows[inside], who.friends.shape))
        offer, near = Offer(np.ones(len(self.everyone), bool), barred), self.around.voters | self.mates
        found = (largest(offer.keep(near[name]), count) for name, count in _CANDIDATES.items())
        return union([*found, offer.first(self.directory.order, admired)])

    def signals(self, cells: Sparse) -> dict[str, Float32]:
        """For each stored cell of (users, all users)."""
        who, everyone, directory, voters = self.who, self.everyone, self.directory, self.around.voters
        rows, scales = cell_rows(cells), directory.circles.scales
        distinct = np.unique(cells.indices)
        places = np.searchsorted(distinct, cells.indices).astype(np.int32)

        def linked(weights: Sparse) -> Float32:
            return paired_dots(weights, everyone.contacts, rows, cells.indices)

        def cosines(own: Sparse, theirs: Sparse) -> Float32:
            return paired_dots(own, theirs, rows, places)

        contacts = largest(scaled_columns(who.contacts, scales), _MOST_CONTACTS)
        common, theirs = linked(ones(contacts)), scales[cells.indices]
        own = (row_sizes(who.contacts)[rows] + 1) ** -0.5
        their_items = _rarest(take_rows(everyone.seen, distinct), directory)
        circle = without_self(voters["contacts"], lone_sources(who.contacts, trust_in(everyone.seen)))
        circle_items = unit_rows(largest_products(circle, everyone.seen, _MOST_ITEMS))
        circle_items = _rarest(circle_items, directory)
        their_tags = self.profiler.units(ones(their_items))
        their_groups = unit_rows(
            scaled_columns(take_rows(everyone.groups, distinct), directory.circles.group_weights)
        )
        signals: dict[str, Array] = {
            "common contacts": common,
            "Adamic-Adar": linked(with_values(contacts, 1 / np.log(contacts.data**-2 + 1))),
            "resource allocation": linked(with_values(contacts, contacts.data**2)),
            "contacts' cosine": common * own * theirs,
            "three hops": linked(voters["two hops"]) * theirs,
            "four hops": linked(voters["three hops"]) * theirs,
            "linked to like-minded users": linked(shares(self.mates["items"])),
            "linked to group mates": linked(shares(self.mates["groups"])),
            "already a contact": values_at(who.contacts, cells),
            "messages": values_at(who.partners, cells),
            "groups": cosines(self.around.blocks["groups"], their_groups),
            "items": cosines(self.items, their_items),
            "tags": cosines(self.profiler.units(ones(self.items)), their_tags),
            "circle's items": cosines(circle_items, their_items),
            "admirers": directory.admirers[cells.indices],
            "their friends": row_sizes(everyone.friends)[cells.indices],
            "their history": row_sizes(everyone.seen)[cells.indices],
            "their recent items": row_sizes(everyone.recent)[cells.indices],
            "own friends": row_sizes(who.friends)[rows],
            "own history": row_sizes(who.seen)[rows],
        }
        same = np.zeros(len(rows))
        for column, attribute in enumerate(self.evidence.attributes):
            gaps = np.abs(who.attributes[rows, column] - everyone.attributes[cells.indices, column])
            signals[_likeness(attribute)] = -(gaps if attribute.categories is None else np.sign(gaps))
            same += gaps == 0
        signals["attributes in common"] = same
        return {name: values.astype(np.float32) for name, values in signals.items()}


def signal_names(evidence: Evidence) -> tuple[tuple[str, ...], list[int]]:
    """Also 1 for each that can only speak for a friendship, and otherwise 0."""
    # Whether people seek the same or another gender or age differs by platform.
    free = (*_AMOUNTS, *map(_likeness, evidence.attributes))
    return (*_CLOSENESS, *free), [1] * len(_CLOSENESS) + [0] * len(free)


def _likeness(attribute: Attribute) -> str:
    return f"likeness in {attribute.name}"


def _rarest(seen: Sparse, directory: Directory) -> Sparse:
    return unit_rows(largest(scaled_columns(seen, directory.rarity), _MOST_ITEMS))
