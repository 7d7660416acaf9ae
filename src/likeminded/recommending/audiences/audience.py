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
        return self._ranked(self.likeness.scores(self.seed_rows, self.outsiders), self.seed_rows, k)

    @property
    def testable(self) -> Int32:
        """A seed who is also excluded could never be found."""
        return self.seed_rows[self.allowed[self.seed_rows]]

    def lift(self, k: int | None) -> pl.DataFrame:
        """A fifth of the seeds at a time are held out, until there are enough to judge by, or all."""
        likeness, field = self.likeness, int(self.allowed.sum()) - len(self.testable)
        sizes = np.setdiff1d([*(round(share * field) for share in _SHARES), min(k or 0, field)], [0])
        rng = np.random.default_rng(likeness.seed)
        folds = np.array_split(rng.permutation(self.testable), FEWEST_TO_TEST)
        folds = folds[: -(-_ENOUGH_HELD_OUT // len(folds[0]))]
        activity, found, chance = (
            _activity(likeness.everyone, rng),
            np.zeros((2, len(sizes))),
            np.zeros(len(sizes)),
        )
        for held_out in progress.track("Testing the audience", folds):
            rest = np.setdiff1d(self.seed_rows, held_out)
            for counts, scores in zip(found, (likeness.scores(rest, self.outsiders), activity), strict=True):
                hits = np.isin(self._ranked(scores, rest, int(sizes.max(initial=1))).rows, held_out)
                counts += np.cumsum(hits)[sizes - 1]
            chance += len(held_out) * sizes / (field + len(held_out))
        count = sum(map(len, folds))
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

    def _ranked(self, scores: Float32, seed_rows: Int32, k: int) -> Ranked:
        scores = np.where(self.allowed, scores, np.float32(-np.inf))
        scores[seed_rows] = -np.inf
        return Ranked.of_dense(scores[None], k)


def _activity(everyone: Snapshot, rng: np.random.Generator) -> Float32:
    """By items seen in the window, and then ever. Ties fall at random, since seeds may be a range of ids."""
    order = np.lexsort((rng.random(len(everyone)), row_sizes(everyone.seen), row_sizes(everyone.recent)))
    return places_of(order, len(everyone)).astype(np.float32)
