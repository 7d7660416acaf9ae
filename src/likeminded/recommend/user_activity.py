"""How much each user has done, so that the ranker can treat newcomers and regulars differently."""

from dataclasses import dataclass
from typing import Self

from likeminded.core.arrays import Array, Sparse, binarize, l1_normalize, row_sizes, row_sums, with_values
from likeminded.core.ranking import largest
from likeminded.recommend.component import Component, Context, Request, for_each_candidate, user_feature


@dataclass(frozen=True)
class UserActivity(Component):
    NAME = "user activity"
    FEATURES = (
        user_feature("items seen"),
        user_feature("items seen lately", needs_time=True),
        user_feature("idle", needs_time=True),
        user_feature("own popularity"),
        user_feature("groups joined"),
    )

    @classmethod
    def build(cls, context: Context) -> Self:
        return cls()

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        users = request.users
        newest = largest(with_values(users.ages, 2 - users.ages.data), 1)
        by_user = {
            "items seen": row_sizes(users.ages),
            "items seen lately": row_sizes(users.recent),
            "idle": 2 - row_sums(newest),  # The age of their last event, from 0 to 1, or 2 without any.
            "own popularity": l1_normalize(binarize(request.last_items)) @ request.context.popularity.shares,
            "groups joined": row_sizes(users.groups),
        }
        return for_each_candidate(by_user, candidates)
