"""How much each user has done, so that the ranker can treat newcomers and regulars differently."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from likeminded.core.arrays import Array, Sparse, binarize, l1_normalize, row_sizes, row_sums
from likeminded.core.products import matmul
from likeminded.recommend.component import Component, Context, Request, for_each_candidate, user_feature

_NEVER = 1e10  # In seconds.


@dataclass(frozen=True)
class UserActivity(Component):
    NAME = "user activity"
    FEATURES = tuple(
        map(
            user_feature,
            [
                "items seen",
                "items seen lately",
                "items in last step",
                "idle",
                "own popularity",
                "groups joined",
            ],
        )
    )

    @classmethod
    def build(cls, context: Context) -> Self:
        return cls()

    def features(self, request: Request, candidates: Sparse) -> dict[str, Array]:
        users = request.users
        by_user: dict[str, Array] = {
            "items seen": row_sizes(users.history),
            "own popularity": matmul(
                l1_normalize(binarize(request.last_items)), request.context.popularity.shares[:, None]
            )[:, 0],
            "groups joined": row_sizes(users.groups),
        }
        if users.is_dated:
            by_user["items in last step"] = row_sums(request.last_items, request.lately(0.1) > 1e-3)
            if not request.in_visit:
                by_user |= {
                    "items seen lately": row_sizes(users.recent),
                    "idle": np.minimum(users.idle, _NEVER),
                }
        return for_each_candidate(by_user, candidates)
