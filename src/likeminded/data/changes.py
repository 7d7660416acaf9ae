"""How today's evidence differs from that of a stored model, so that a build can keep what still holds."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

from likeminded.core.arrays import NOBODY, Array, Int32, take
from likeminded.data.evidence import VOCABULARIES, Evidence

T = TypeVar("T")


@dataclass(frozen=True)
class Changes:
    earlier_rows: dict[str, Int32]
    """By vocabulary, each id's row in the earlier evidence, or `NOBODY`. Rows keep their order."""

    earlier_sizes: dict[str, int]

    @classmethod
    def between(cls, earlier: Evidence, now: Evidence) -> Self:
        rows = {kind: getattr(earlier, kind).rows(getattr(now, kind).series) for kind in VOCABULARIES}
        return cls(rows, {kind: len(getattr(earlier, kind)) for kind in VOCABULARIES})

    def keeps_rows(self, kind: str) -> bool:
        """Whether the vocabulary is as it was."""
        rows = self.earlier_rows[kind]
        return len(rows) == self.earlier_sizes[kind] and not (rows == NOBODY).any()

    def carried(self, values: Array, kind: str) -> Array:
        """An array with a row for each earlier id, for today's ids. A new id has zeros."""
        return values if self.keeps_rows(kind) else take(values, self.earlier_rows[kind], 0)


class Earlier(NamedTuple, Generic[T]):
    """What was built from evidence that differs only a little from today's."""

    state: T
    changes: Changes
