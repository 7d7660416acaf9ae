"""How much each user has done, so that the ranker can treat newcomers and regulars differently."""

from dataclasses import dataclass
from typing import Self

from likeminded.core.feature_table import FeatureTable
from likeminded.recommend.component import Component, user_feature
from likeminded.recommend.context import Context
from likeminded.recommend.request import Request

_ALWAYS, _AWAY = ("items seen", "groups joined"), ("items seen lately", "idle")
_OF_LAST_ITEMS = "own popularity", "items in last step"


@dataclass(frozen=True)
class UserActivity(Component):
    NAME = "user activity"
    FEATURES = tuple(map(user_feature, [*_ALWAYS, *_AWAY, *_OF_LAST_ITEMS]))

    @classmethod
    def build(cls, context: Context) -> Self:
        return cls()

    def features(self, request: Request, table: FeatureTable) -> None:
        is_away = request.is_dated and not request.in_visit
        table.add_by_user(_ALWAYS + _AWAY * is_away, request.side.activity[request.rows])
        table.add_by_user(_OF_LAST_ITEMS[: 1 + request.is_dated], request.last_facts)
