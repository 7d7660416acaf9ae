"""Users' profiles as a table."""

import numpy as np
import polars as pl

from likeminded.arguments import one_of
from likeminded.arrays import unit_rows
from likeminded.data.asking import Asked
from likeminded.data.dataset import Dataset
from likeminded.data.periods import Instant, Periods, Span, cut
from likeminded.data.snapshot import Snapshot
from likeminded.ranking import Ranked, figures
from likeminded.similarity.profiles import PROFILES, Profiler, possible_profile


def profiles(
    data: Dataset,
    users: object = None,
    *,
    profile: str = "ptp",
    as_of: Instant | None = None,
    window: Span | None = None,
) -> pl.DataFrame:
    """`user_id, tag, weight, individuality` over the window, heaviest tag first, for `users` or for everyone.

    A user with no tagged item in the window has no rows. In a profile by item, `tag` holds the item's id.
    Individuality is high for mainstream taste.
    """
    return Profiles(data, profile, as_of, window).of(users)


class Profiles:
    """The data cut once, to list the profiles of one batch of users after another."""

    def __init__(self, data: Dataset, profile: str, as_of: Instant | None, window: Span | None) -> None:
        profile = one_of("profile", profile, PROFILES)
        self._evidence, self.periods = cut(data, Periods.parse(as_of, window, None))
        self._everyone = Snapshot.of(self._evidence, self.periods)
        self._profile = possible_profile(self._evidence, profile)

    def of(self, users: object) -> pl.DataFrame:
        evidence, everyone, profile = self._evidence, self._everyone, self._profile
        asked = Asked.users(evidence.users.series if users is None else users)
        who = asked.located(evidence, self.periods, everyone).take(np.arange(len(asked.ids)))
        profiler = Profiler.of(evidence, profile, everyone.recent)
        weights = profiler.weights(who.recent)
        ranked = Ranked.of_sparse(weights, weights.shape[1])
        return pl.DataFrame(
            {
                "user_id": asked.ids.gather(ranked.owners),
                "tag": (evidence.items if profile == "item" else evidence.tags).texts(ranked.rows),
                "weight": figures(ranked.scores),
                "individuality": figures(profiler.individuality(unit_rows(weights))[ranked.owners]),
            }
        )
