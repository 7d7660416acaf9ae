"""Why an item has its score for a user."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from likeminded.arrays import Sparse, marked, ones, tidy
from likeminded.data.snapshot import Snapshot
from likeminded.explaining.reasons import BASELINE, Reason, attribute_text, plural, shared_tags, tag_names
from likeminded.recommending.ballot import Ballot
from likeminded.recommending.blend import Blend
from likeminded.recommending.neighbour_votes import NEIGHBOURS, NeighbourVotes
from likeminded.recommending.signal_kinds import AMOUNTS, SIGNALS
from likeminded.similarity.features import Features

_LINKS_NAMED = 2


def explain_item(
    recommender: Blend | NeighbourVotes, everyone: Snapshot, who: Snapshot, item_row: int
) -> Iterator[Reason]:
    """`who` has one row."""
    viewers, recent = (matrix[:, [item_row]] for matrix in (everyone.seen, everyone.recent))
    popularity = f"{recent.nnz:,} of {plural(everyone.active.sum(), 'active user')} watched it"
    if everyone.older.nnz:
        popularity += f" in the window, and {plural(viewers.nnz, 'user')} ever"
    if isinstance(recommender, NeighbourVotes):
        votes = float(recommender.votes(who)[0, item_row])
        yield Reason("like-minded users", votes, f"{votes:.0f} of the {NEIGHBOURS} most alike watched it")
        yield Reason("popularity", float(recommender.popularity.scores[item_row]), popularity)
        return
    ballot, item = (
        recommender.electorate.ballot(who),
        marked(np.array([0]), np.array([item_row]), who.seen.shape),
    )
    baseline, by_signal = recommender.ranker.contributions(ballot.signals(item))
    parts: dict[str, float] = defaultdict(float)
    for name, part in by_signal.items():
        parts[SIGNALS[name].reason] += part
    details = {
        "popularity": popularity,
        **_votes(ballot, viewers),
        **_tastes(ballot, recommender.electorate.features, item),
    }
    yield Reason(BASELINE, baseline, "where the score of any item starts")
    yield from (Reason(name, part, details[name]) for name, part in parts.items())


def _votes(ballot: Ballot, viewers: Sparse) -> dict[str, str]:
    def tally(voters: Sparse, noun: str) -> str:
        if not voters.nnz:
            return f"no {noun}s"
        return f"{(ones(voters) @ viewers).sum():,.0f} of {plural(voters.nnz, noun)} watched it"

    who, voters = ballot.who, ballot.voters
    circles = [
        tally(who.friends, "friend"),
        *([tally(who.contacts, "direct contact")] if who.contacts.nnz > who.friends.nnz else []),
        *(
            [tally(tidy(voters["two hops"] + voters["three hops"]), "nearby user")]
            if who.contacts.nnz
            else []
        ),
    ]
    return {
        "friends": "; ".join(
            text.removesuffix(" watched it") if at else text for at, text in enumerate(circles)
        ),
        "message partners": tally(who.partners, "message partner"),
        "groups": tally(voters["group mates"], "close group mate"),
        "like-minded users": tally(voters["like-minded"], "like-minded user"),
        AMOUNTS: f"{plural(who.seen.nnz, 'item')} seen, {plural(who.contacts.nnz, 'contact')} and "
        f"{plural(who.groups.nnz, 'group')}",
    }


def _tastes(ballot: Ballot, features: Features, item: Sparse) -> dict[str, str]:
    evidence, profiler, who = features.evidence, features.population.recent, ballot.who
    names, tags, space = (
        tag_names(evidence, features.chosen.profile),
        profiler.units(item),
        features.population.tastes,
    )
    own = shared_tags(profiler.units(who.seen).toarray()[0], tags, names)
    circle = shared_tags(space.directions @ space.tastes.predicted(ballot.around)[0], tags, names)
    described = zip(evidence.attributes, who.attributes[0], strict=True)
    reception = ballot.sources.facts["reception"][item.indices[0]]
    return {
        "own history": _linked_items(ballot, features, item.indices[0]),
        "own tags": f"shares {own} with what they watched" if own else "shares no tag with what they watched",
        "predicted taste": "from links, groups and attributes together"
        + (circle and f", which lean to {circle}"),
        "attributes": ", ".join(f"{one.name} {attribute_text(one, value)}" for one, value in described),
        "reception": f"its viewers liked it {'more' if reception > 0 else 'no more'} than their other items",
    }


def _linked_items(ballot: Ballot, features: Features, item_row: int) -> str:
    links, evidence = ballot.sources.links, features.evidence
    own = np.flatnonzero(np.isin(links.items, ballot.own.indices))
    weights = links.weights[own][:, links.items == item_row].sum(axis=1)
    best = links.items[
        own[np.argsort(-weights, kind="stable")[: min(_LINKS_NAMED, int((weights > 0).sum()))]]
    ]
    named = [
        title or name
        for title, name in zip(evidence.titles.texts(best), evidence.items.texts(best), strict=True)
    ]
    if named:
        return "often watched with " + " and ".join(named)
    return f"from {plural(ballot.who.seen.nnz, 'item')} seen, and the users who saw the same"
