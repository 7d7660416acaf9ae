"""A question with its options, which can be put to a model for one batch of users after another."""

from dataclasses import dataclass

import polars as pl

from likeminded.data.asking import Asked
from likeminded.data.reading.item_lists import ItemList
from likeminded.model import LikeMinded
from likeminded.similarity.listing import Profiles as Profiles

_MOST_USERS = 4096
_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Similar:
    k: int
    exact: bool

    def __call__(self, model: LikeMinded, users: object) -> pl.DataFrame:
        return model.similar(users, self.k, exact=self.exact)


@dataclass(frozen=True)
class Recommend:
    k: int
    only: ItemList | None
    exclude: ItemList | None
    include_seen: bool

    def __call__(self, model: LikeMinded, users: object) -> pl.DataFrame:
        only, exclude = rows_for(self.only, users), rows_for(self.exclude, users)
        return model.recommend(users, self.k, only=only, exclude=exclude, include_seen=self.include_seen)


Query = Similar | Recommend


def rows_for(items: ItemList | None, users: object) -> pl.DataFrame | None:
    return None if items is None else items.for_users(Asked.users(users).ids)


def batch_size(k: int) -> int:
    """How many users to ask about at once, so that the answer stays small."""
    return max(min(_MOST_USERS, _MOST_ROWS // k), 1)
