"""Features of an item and a user that mean the same for every user, so that users can be ranked by them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from likeminded.catalogue.components import item_embeddings, unit_terms, viewer_counts
from likeminded.core.arrays import (
    Array,
    Bfloat16,
    Float32,
    Int32,
    Sparse,
    as_bfloat16,
    as_float32,
    cell_rows,
    ones,
    row_sizes,
    row_sums,
    take_rows,
    transposed,
    unit_rows,
)
from likeminded.core.kernels.features import dots
from likeminded.core.products import matmul, without_cells
from likeminded.core.threads import spans, spread
from likeminded.recommend.content import Content
from likeminded.recommend.context import Context
from likeminded.recommend.cooccurrence import FEWEST_USERS
from likeminded.recommend.embeddings import ItemEmbeddings
from likeminded.recommend.item_neighbours import ItemNeighbours
from likeminded.recommend.request import Request, UserSide

OF_PAIRS = {
    "taste": 2.5,
    "taste, squared": 0.0,
    "predicted taste": 0.3,
    "predicted taste, little history": 4.0,
    "content": 2.0,
    "content, squared": 0.0,
    "neighbours": 1.0,
    "neighbours, root": 0.0,
    "terms": 0.7,
    "contacts": 0.3,
    "touched": 2.0,
}
OF_USERS = {
    "items": 0.3,
    "items, squared": 0.0,
    "own popularity": -0.3,
    "items just now": 0.2,
    "items lately": 0.2,
    "idle": -0.3,
    "idle, squared": 0.0,
    "no history": 0.0,
}
FEATURES = OF_PAIRS | OF_USERS
"""Each feature's prior weight in the log of a chance."""

_USERS_AT_ONCE = 4096
_HALF_KNOWN = 10
"""The viewers with which an item is half way from new to well known."""

_SPANS = 0.02, 0.15
"""The shares of all events over which a user's activity fades by a factor of e."""

_LEAST_AGE = 0.002


class AskedItems(NamedTuple):
    """Some items, as `Affinities.features` takes them."""

    vectors: tuple[Float32, ...]  # (1, asked, dimensions) for each of `Affinities.user_vectors`.
    votes: Float32  # (items, 2 * asked): what having each item says for them, by audience and by terms.
    has_it: Float32  # (users, asked): 1 where it is in their history.
    touched: Sparse  # (asked, users)
    known: Float32  # (asked,) 0 for a new item, and towards 1 as its viewers grow.


@dataclass(frozen=True)
class Affinities:
    context: Context
    user_vectors: tuple[Bfloat16, ...]  # Each user's taste, predicted taste and content.
    activity: Float32  # (`OF_USERS`, users)
    viewers: Float32  # Of each item.
    regressions: Sparse  # (items, items): each row's item on its neighbours.
    terms: Sparse
    histories: Sparse  # (items, users)
    touched: Sparse  # The same for those who have not seen it yet: a view, where the goal is a buy.

    @classmethod
    def build(cls, context: Context) -> Self:
        users, side = context.all_users, UserSide.build(context, context.all_users)
        rows, viewers = np.arange(len(users), dtype=np.int32), viewer_counts(context)
        parts = spread(
            lambda span: _user_vectors(Request(context, side, rows[span], 0)),
            spans(len(rows), _USERS_AT_ONCE),
        )
        return cls(
            context=context,
            user_vectors=tuple(map(np.concatenate, zip(*parts, strict=True))),
            activity=_activity(context, viewers),
            viewers=viewers,
            regressions=transposed(context.component(ItemNeighbours).weights),
            terms=unit_terms(context),
            histories=transposed(users.history),
            touched=transposed(without_cells(users.history, users.seen)),
        )

    def asked(self, item_rows: Int32) -> AskedItems:
        context, viewers = self.context, self.viewers[item_rows]
        embeddings = context.component(ItemEmbeddings)
        taste = unit_rows(item_embeddings(context, item_rows) * np.sqrt(embeddings.singular_values))
        content = as_float32(context.component(Content).vectors[item_rows])
        count, regressions = len(item_rows), take_rows(self.regressions, item_rows)
        votes, owners = np.zeros((len(self.viewers), 2 * count), np.float32), cell_rows(regressions)
        # A regression predicts a chance, which is compared with the item's share of all users.
        shares = np.maximum(context.popularity.shares[item_rows], np.float32(1e-9))
        votes[regressions.indices, owners] = regressions.data / shares[owners]
        np.square(matmul(self.terms, take_rows(self.terms, item_rows).toarray().T), out=votes[:, count:])
        votes[item_rows, count + np.arange(count)] = 0
        return AskedItems(
            vectors=(taste[None], taste[None, :, : len(embeddings.mean)].copy(), content[None]),
            votes=votes,
            has_it=take_rows(self.histories, item_rows).T.toarray(order="C"),
            touched=take_rows(self.touched, item_rows),
            known=viewers / (viewers + _HALF_KNOWN),
        )

    def features(self, asked: AskedItems, user_rows: Int32) -> list[Float32]:
        """(asked, users) values for each of `OF_PAIRS`, and (1, users) for each of `OF_USERS`."""
        count, bounds = len(asked.known), np.array([0, len(user_rows)], np.int32)
        products = np.empty((len(asked.vectors), count, len(user_rows)), np.float32)
        for out, items, users in zip(products, asked.vectors, self.user_vectors, strict=True):
            dots(out, bounds, user_rows, items, users, ones(len(users)))
        (taste, predicted, content), all_users = products, self.context.all_users
        votes = np.maximum(matmul(take_rows(all_users.history, user_rows), asked.votes).T, 0, order="C")
        by_audience, by_terms = np.log1p(votes[:count]), np.log1p(votes[count:])
        contacts = matmul(take_rows(all_users.contacts, user_rows), asked.has_it).T
        of_pairs = [
            *(taste, taste * np.abs(taste)),
            *(predicted, predicted * (1 - self.context.shrinkage[user_rows])),
            *(content, content * np.abs(content)),
            *(by_audience, np.sqrt(by_audience)),
            by_terms,
            np.log1p(contacts * (contacts >= FEWEST_USERS)),
            asked.touched[:, user_rows].toarray(),
        ]
        return of_pairs + list(self.activity[:, None, user_rows])


def _user_vectors(request: Request) -> tuple[Bfloat16, ...]:
    embeddings, content = request.context.component(ItemEmbeddings), request.context.component(Content)
    roots, shrinkage = np.sqrt(embeddings.singular_values), request.context.shrinkage[request.rows, None]
    own = unit_rows(embeddings.own(request)[:, 0] * roots) * np.sqrt(shrinkage)
    roots = roots[: len(embeddings.mean)]
    predicted = embeddings.predicted(request) * roots / (np.linalg.norm(embeddings.mean * roots) or 1)
    return tuple(map(as_bfloat16, (own, predicted, content.own(request)[:, 0] * np.sqrt(shrinkage))))


def _activity(context: Context, viewers: Float32) -> Float32:
    """`OF_USERS`. Someone without history is like one who had a single average item, long ago."""
    ages, is_dated = context.all_users.ages, context.all_users.is_dated
    sizes = row_sizes(ages)
    has_history, items = sizes > 0, np.log(np.maximum(sizes, 1))
    popularity = row_sums(ages, np.log1p(viewers)[ages.indices]) / np.maximum(sizes, 1)
    popularity[~has_history] = popularity.sum() / max(np.count_nonzero(sizes), 1)
    last: Array = np.ones(len(sizes))
    last[has_history] = np.minimum.reduceat(ages.data, ages.indptr[:-1][has_history])
    by_time = [np.log1p(row_sums(ages, np.exp(-ages.data / span))) for span in _SPANS]
    by_time += [idle := np.log(last + _LEAST_AGE), idle**2 / 10]
    return np.array(
        [items, items**2 / 10, popularity, *(one * is_dated for one in by_time), ~has_history], np.float32
    )
