"""How large the experiments of sections 5 and 6 are."""

from dataclasses import dataclass

from likeminded.arguments import whole_number

TEST_SHARE = 0.3


@dataclass(frozen=True)
class Protocol:
    pairs: int  # For training and test together.
    folds: int  # Of the cross-validation that chooses settings. One holds out a fifth.
    targets: int
    candidates: int

    @classmethod
    def of(cls, full: bool, **given: int | None) -> "Protocol":
        """The paper's sizes or the quick ones, but for those that are given."""
        sizes = dict(vars(PAPER if full else QUICK))
        for name, size in given.items():
            if size is not None:
                sizes[name] = whole_number(name, size, getattr(_LEAST, name), getattr(_MOST, name))
        return cls(**sizes)


PAPER = Protocol(1_000_000, 10, 2000, 5000)
QUICK = Protocol(100_000, 1, 2000, 5000)
_LEAST = Protocol(1000, 1, 10, 10)
_MOST = Protocol(5_000_000, 20, 20_000, 1_000_000)
