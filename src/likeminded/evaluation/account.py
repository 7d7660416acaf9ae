"""What the result of any report says in words."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False, repr=False)
class Account:
    findings: tuple[str, ...]  # The verdict or the headline comes first.
    notes: tuple[str, ...]  # What was tested, and what could mislead.

    @property
    def summary(self) -> tuple[str, ...]:
        return self.findings + self.notes

    def __str__(self) -> str:
        return "\n".join(self.summary)
