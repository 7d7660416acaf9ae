"""Labelled candidate lists from rehearsals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.arrays import Bool, Float32, Int32, Sparse, cell_rows, kept, row_sizes, row_sums
from likeminded.data.evidence import Evidence
from likeminded.data.periods import Periods
from likeminded.kernels.threads import spans
from likeminded.products import values_at
from likeminded.recommending.ballot import Ballot
from likeminded.recommending.electorate import Electorate
from likeminded.recommending.offers import Offer
from likeminded.recommending.panel import Panel
from likeminded.recommending.popularity import Popularity
from likeminded.recommending.rehearsals import Rehearsal
from likeminded.recommending.sources import Sources
from likeminded.similarity.features import Features, FeatureSet
from likeminded.similarity.hybrid import Hybrid, HybridScorer

_USERS_AT_ONCE = 512
_POPULAR = 30


@dataclass(frozen=True)
class Lists:
    """Lists end to end, each with at least one item that its user went on to see."""

    signals: dict[str, Float32]
    labels: Bool
    sizes: Int32
    wanted: Int32  # How many items each user went on to see, on their list or not.

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        signals = {name: np.concatenate([part.signals[name] for part in parts]) for name in parts[0].signals}
        rest = ([getattr(part, name) for part in parts] for name in ("labels", "sizes", "wanted"))
        return cls(signals, *map(np.concatenate, rest))


@dataclass(frozen=True)
class Stage:
    """What all rehearsals have in common."""

    evidence: Evidence
    periods: Periods
    chosen: FeatureSet
    stand_ins: list[
        Hybrid
    ]  # For the pair model, which has learned from these very users: by row, even and odd.
    penalties: dict[str, float]

    def rehearse(self, rehearsal: Rehearsal) -> Lists:
        everyone, wanted, seen = rehearsal.world(self.evidence, self.periods)
        features, popularity = Features.within(self.chosen, self.evidence, everyone), Popularity.of(everyone)
        sources, parts = Sources.of(everyone, features.population, self.penalties), []
        for parity, stand_in in enumerate(self.stand_ins):
            model = HybridScorer.of(stand_in, self.chosen)
            electorate = Electorate(features, model, Panel.of(model, features, everyone), sources, popularity)
            places = np.flatnonzero(rehearsal.user_rows % 2 == parity)
            for rows in (places[span] for span in spans(len(places), _USERS_AT_ONCE)):
                ballot = electorate.ballot(everyone.take(rehearsal.user_rows[rows]))
                parts.append(_labelled(ballot, Offer(popularity.shared, seen[rows]), wanted[rows]))
        return Lists.joined(parts)


def _labelled(ballot: Ballot, offer: Offer, wanted: Sparse) -> Lists:
    items = ballot.candidates(offer, _POPULAR)
    useful = row_sums(items, values_at(wanted, items)) > 0
    items = kept(items, useful[cell_rows(items)])
    labels, findable = values_at(wanted, items) > 0, row_sizes(offer.keep(wanted))
    return Lists(ballot.signals(items), labels, row_sizes(items)[useful], findable[useful])
