"""A user's profile as it is measured, or as their neighbours suggest it."""

from likeminded.arrays import Float32, cell_rows, from_rows, kept, ones, tidy, unit_rows
from likeminded.data.snapshot import Snapshot
from likeminded.products import values_at
from likeminded.ranking import Ranked
from likeminded.similarity.search import Search

_NEIGHBOURS = 30
_FEWEST_HOLDERS = 2


def interests(search: Search, who: Snapshot, k: int, trust: Float32) -> Ranked:
    """The k heaviest tags of each unit profile. A predicted tag needs two neighbours behind it."""
    profiler, index = search.features.population.recent, search.index
    near, profiles = search.voters(who, _NEIGHBOURS, trust), index.halves["recent"]
    near = kept(near, ~who.active[cell_rows(near)])
    weights = from_rows(near.indptr, index.user_rows.searchsorted(near.indices), near.data, len(index))
    predicted = tidy(weights @ profiles)
    holders = values_at(tidy(ones(weights) @ ones(profiles)), predicted)
    found = tidy(profiler.units(who.recent) + unit_rows(kept(predicted, holders >= _FEWEST_HOLDERS)))
    return Ranked.of_sparse(kept(found, found.data > 0), k)
