"""A user's profile as it is measured, or as their neighbours suggest it."""

from likeminded.arrays import from_rows, kept, ones, scaled_rows, tidy, unit_rows
from likeminded.data.snapshot import Snapshot
from likeminded.products import values_at
from likeminded.ranking import Ranked
from likeminded.similarity.search import Search

_NEIGHBOURS = 30
_FEWEST_HOLDERS = 2


def interests(search: Search, who: Snapshot, k: int) -> Ranked:
    """The k heaviest tags of each unit profile. A predicted tag needs two neighbours behind it."""
    profiler, index = search.features.population.recent, search.index
    near = search.neighbours(who, _NEIGHBOURS)
    places = index.user_rows.searchsorted(near.rows)
    weights = scaled_rows(from_rows(near.starts, places, near.scores, len(index)), ~who.active)
    weights, profiles = tidy(kept(weights, weights.data > 0)), index.halves["recent"]
    predicted = tidy(weights @ profiles)
    holders = values_at(tidy(ones(weights) @ ones(profiles)), predicted)
    found = tidy(profiler.units(who.recent) + unit_rows(kept(predicted, holders >= _FEWEST_HOLDERS)))
    return Ranked.of_sparse(kept(found, found.data > 0), k)
