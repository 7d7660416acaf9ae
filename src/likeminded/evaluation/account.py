"""What the result of any report says, in words and as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Account:
    findings: tuple[str, ...]  # The verdict or the headline comes first.
    notes: tuple[str, ...]  # What was tested, and what could mislead.

    @property
    def summary(self) -> tuple[str, ...]:
        return self.findings + self.notes

    def __str__(self) -> str:
        return "\n".join(self.summary)

    def _plain(self, setup: Any, parts: Mapping[str, object], **opening: str) -> dict[str, Any]:
        """Of `parts`, only the frames are taken."""
        frames = {name: part.to_dicts() for name, part in parts.items() if isinstance(part, pl.DataFrame)}
        return {**opening, "summary": list(self.summary), "setup": asdict(setup), **frames}


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def undated_note(tables: Sequence[str]) -> str:
    return (
        f"There are no dates in {listed(tables)}, so some links may come from after the cut. That would "
        "flatter every method that uses them."
    )
