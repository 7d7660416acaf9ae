"""Who may be listed for whom: blocks, and the users whom a caller excludes."""

import numpy as np
import polars as pl

from likeminded.core.arrays import NOBODY, Sparse, indicator, take_rows, union
from likeminded.data.evidence import Evidence
from likeminded.data.item_filter import ItemFilter
from likeminded.data.person import blocked_by
from likeminded.data.query import Query
from likeminded.data.user_matrices import as_matrix
from likeminded.data.vocabulary import hidden_rows


def blocked_pairs(evidence: Evidence) -> Sparse:
    """(users, users): 1 where either has blocked the other."""
    count = len(evidence.users)
    return as_matrix(evidence.blocks and evidence.blocks.without_columns().both_ways(), count, count)


def filter_of_others(
    query: Query, evidence: Evidence, blocked: Sparse, exclude: pl.DataFrame | None
) -> ItemFilter | None:
    """The filter for lists of users, with a column for each user. None if it would bar nobody.

    `exclude` has `other_id`, and perhaps `user_id`.
    """
    users = evidence.users
    own = {place: blocked_by(person, evidence) for place, person in query.people.items()}
    rows = users.rows_of(query.texts)
    rows[list(own)] = NOBODY
    barred = take_rows(blocked, rows)
    if any(map(len, own.values())):
        places = np.repeat(list(own), list(map(len, own.values())))
        barred = union([barred, indicator(places, np.concatenate(list(own.values())), barred.shape)])
    if exclude is None and not barred.nnz and hidden_rows(users) is None:
        return None
    exclude = None if exclude is None else exclude.rename({"other_id": "item_id"})
    others = ItemFilter.from_lists(query, users, np.ones(len(users), bool), None, exclude)
    return others.for_rows(np.arange(len(query)), barred)
