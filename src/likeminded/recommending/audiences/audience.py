"""An audience for some seeds, and a test of it on seeds that were held out."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from likeminded import progress
from likeminded.arrays import Array, Bool, Float32, Int32, places_of, row_sizes
from likeminded.data.snapshot import Snapshot
from likeminded.ranking import Ranked, figures
from likeminded.recommending.audiences.likeness import Likeness
from likeminded.validation.intervals import share_interval

FEWEST_TO_TEST = 5
_ENOUGH_HELD_OUT = 200
_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Audience:
    likeness: Likeness
    seed_rows: Int32  # Sorted.
    outsiders: Snapshot  # Seeds who are not in the data.
    allowed: Bool  # (users,) Before the seeds are left out.

    def best(self, k: int) -> Ranked:
        return self._ranked(self.likeness.scores(self.seed_rows, self.outsiders), self.seed_rows[:0], k)

    def lift(self, k: int | None) -> pl.DataFrame:
        """Of at least `FEWEST_TO_TEST` seeds in the data."""
        rng, field = np.random.default_rng(self.likeness.seed), int(self._open(self.seed_rows[:0]).sum())
        sizes = np.setdiff1d([*(round(share * field) for share in _SHARES), min(k or 0, field)], [0])
        # A fifth at a time, until there are enough to judge by.
        folds = np.array_split(rng.permutation(self.seed_rows), FEWEST_TO_TEST)
        folds = folds[: -(-_ENOUGH_HELD_OUT // len(folds[0]))]
        activity, found = _activity(self.likeness.everyone, rng), np.zeros((2, len(sizes)))
        for held_out in progress.track("Testing the audience", folds):
            scores = self.likeness.scores(np.setdiff1d(self.seed_rows, held_out), self.outsiders)
            for counts, order in zip(found, (scores, activity), strict=True):
                rows = self._ranked(order, held_out, int(sizes.max(initial=1))).rows
                counts += np.cumsum(np.isin(rows, held_out))[sizes - 1]
        count, chance = sum(map(len, folds)), sum(len(fold) * sizes / (field + len(fold)) for fold in folds)
        low, high = share_interval(found[0], count)
        columns: dict[str, Array] = {
            "recall": found[0] / count,
            "low": low,
            "high": high,
            "lift": found[0] / chance,
            "most_active_recall": found[1] / count,
            "most_active_lift": found[1] / chance,
        }
        shown = {name: figures(values) for name, values in columns.items()}
        return pl.DataFrame({"size": sizes, "held_out": np.full(len(sizes), count), **shown})

    def _open(self, held_out: Int32) -> Bool:
        """Who may be chosen. A list of customers to exclude usually holds the seeds, who must be findable."""
        users = self.allowed.copy()
        users[self.seed_rows] = False
        users[held_out] = True
        return users

    def _ranked(self, scores: Float32, held_out: Int32, k: int) -> Ranked:
        return Ranked.of_dense(np.where(self._open(held_out), scores, np.float32(-np.inf))[None], k)


def _activity(everyone: Snapshot, rng: np.random.Generator) -> Float32:
    """By items seen in the window, and then ever. Ties fall at random, since seeds may be a range of ids."""
    order = np.lexsort((rng.random(len(everyone)), row_sizes(everyone.seen), row_sizes(everyone.recent)))
    return places_of(order, len(everyone)).astype(np.float32)
