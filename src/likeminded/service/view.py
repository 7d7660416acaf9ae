"""What requests are answered from."""

from functools import cached_property
from typing import TypeAlias

import polars as pl

import likeminded as lm
from likeminded.service import description
from likeminded.service.search import SearchIndex, search_indexes

AnyModel: TypeAlias = lm.LikeMinded | lm.SharedInterests


class View:
    """A model, with what the service works out from it only once."""

    def __init__(self, model: AnyModel) -> None:
        self.model, self.model_id, self.evidence = model, model.id, model._fitted.evidence

    @cached_property
    def indexes(self) -> dict[str, SearchIndex]:
        return search_indexes(self.evidence)

    @cached_property
    def item_columns(self) -> list[dict[str, object]]:
        return description.item_columns(self.evidence)

    @property
    def examples(self) -> pl.DataFrame:
        """A user of each basis."""
        return self.model.users.unique("basis", keep="first", maintain_order=True)
