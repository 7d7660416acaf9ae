"""Why an item has its score for a user."""

from collections.abc import Iterator

import numpy as np

from likeminded.arrays import Sparse, marked, ones, tidy
from likeminded.data.reading.raw import counted
from likeminded.data.snapshot import Snapshot
from likeminded.explaining.reasons import (
    BASELINE,
    Reason,
    attribute_text,
    gathered,
    shared_tags,
    tag_names,
)
from likeminded.recommending.ballot import Ballot
from likeminded.recommending.blend import Blend
from likeminded.recommending.neighbour_votes import NeighbourVotes
from likeminded.recommending.popularity import FEWEST_USERS
from likeminded.recommending.signal_kinds import SIGNALS
from likeminded.similarity.circles import without_self
from likeminded.similarity.features import Features

_LINKS_NAMED = 2


def explain_item(
    recommender: Blend | NeighbourVotes, everyone: Snapshot, who: Snapshot, item_row: int
) -> Iterator[Reason]:
    """`who` has one row."""
    viewers, recent = (matrix[:, [item_row]] for matrix in (everyone.seen, everyone.recent))
    popularity = f"{recent.nnz:,} of {counted(int(everyone.active.sum()), 'active user')} watched it"
    if everyone.older.nnz:
        popularity += f" in the window, and {counted(viewers.nnz, 'user')} ever"
    if isinstance(recommender, NeighbourVotes):
        votes, voters = float(recommender.votes(who)[0, item_row]), recommender.voters(who).nnz
        yield Reason("like-minded users", votes, f"{votes:.0f} of the {voters} most alike watched it")
        yield Reason("popularity", float(recommender.popularity.scores[item_row]), popularity)
        return
    ballot, features = recommender.electorate.ballot(who), recommender.electorate.features
    item = marked(np.array([0]), np.array([item_row]), who.seen.shape)
    details = {"popularity": popularity, **_votes(ballot, viewers), **_tastes(ballot, features, item)}
    baseline, by_signal = recommender.ranker.contributions(ballot.signals(item))
    yield Reason(BASELINE, baseline, "where the score of any item starts")
    yield from gathered(((SIGNALS[name].reason, part) for name, part in by_signal.items()), details, who)


def _votes(ballot: Ballot, viewers: Sparse) -> dict[str, str]:
    who, voters = ballot.who, {kind: ballot.roll.of_kind(kind) for kind in ballot.roll.totals}

    def tally(*kinds: tuple[Sparse, str]) -> str:
        """A count that could be about one person is not given."""
        counts = []
        for some, noun in kinds:
            watched = int((ones(without_self(some, ballot.near.lone)) @ viewers).sum())
            how_many = f"{watched:,}" if watched >= FEWEST_USERS else "few"
            if some.nnz > FEWEST_USERS:
                counts.append(f"{how_many} of {counted(some.nnz, noun)}")
        return "; ".join([f"{counts[0]} watched it", *counts[1:]]) if counts else ""

    contacts = [(who.contacts, "direct contact")] if who.contacts.nnz > who.friends.nnz else []
    nearby = tidy(voters["two hops"] + voters["three hops"]), "nearby user"
    return {
        "friends": tally((who.friends, "friend"), *contacts, nearby),
        "message partners": tally((who.partners, "message partner")),
        "groups": tally((voters["group mates"], "close group mate")),
        "like-minded users": tally((voters["like-minded"], "like-minded user")),
    }


def _tastes(ballot: Ballot, features: Features, item: Sparse) -> dict[str, str]:
    evidence, who, population = features.evidence, ballot.who, features.population
    names, tags, space = (
        tag_names(evidence, features.chosen.profile),
        population.recent.units(item),
        population.required_space,
    )
    liked = "more" if ballot.sources.facts["reception"][item.indices[0]] > 0 else "no more"
    described = zip(evidence.attributes, who.attributes[0], strict=True)
    details = {
        "reception": f"its viewers liked it {liked} than their other items",
        "attributes": ", ".join(
            f"{one.name} {attribute_text(one, x)}" for one, x in described if not np.isnan(x)
        ),
        "predicted taste": "the taste of users in general",
    }
    if any(block.nnz for block in ballot.near.around.blocks.values()):
        circle = shared_tags(space.directions @ ballot.near.predicted[0], tags, names)
        details["predicted taste"] = "from links, groups and attributes" + (
            circle and f", leaning to {circle}"
        )
    if who.seen.nnz:
        details["own history"] = _linked_items(ballot, features, item.indices[0])
    if who.seen.nnz and features.chosen.profile != "item":
        own = shared_tags(population.recent.units(who.seen).toarray()[0], tags, names)
        details["own tags"] = f"shares {own or 'no tag'} with what they watched"
    return details


def _linked_items(ballot: Ballot, features: Features, item_row: int) -> str:
    links, evidence = ballot.sources.links, features.evidence
    own = np.flatnonzero(np.isin(links.items, ballot.own.indices))
    weights = links.weights[own][:, links.items == item_row].sum(axis=1)
    best = links.items[
        own[np.argsort(-weights, kind="stable")[: min(_LINKS_NAMED, int((weights > 0).sum()))]]
    ]
    named = tag_names(evidence, "item").gather(best)
    if len(named):
        return "often watched with " + " and ".join(named)
    return f"from {counted(ballot.who.seen.nnz, 'item')} seen, and the users who saw the same"
