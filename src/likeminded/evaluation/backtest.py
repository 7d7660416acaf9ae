"""What every backtest shares: its training data, the runner that scores its methods, and its result.

    fold = BacktestFolds().by_time(evidence, periods, rng)
    backtest = Backtest.prepare(fold, data)
    methods = {name: ask(backtest.fit(model)) for name, model in models.items()}
    scores = run(methods, groups, metrics)
    frames = as_frame(scores, ...), as_frame(leads(scores), ...)

Lists, pairs, ratings and the study's experiments differ in their folds, methods and metrics.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeVar

import polars as pl

from likeminded.base_model import BaseModel
from likeminded.core import display
from likeminded.core.arrays import NOBODY, Bool, Float64
from likeminded.core.errors import DataError, UsageError
from likeminded.core.metrics import Estimate, Verdict
from likeminded.data.dataset import Dataset, subset
from likeminded.data.evidence import Evidence
from likeminded.data.fold import Fold
from likeminded.data.periods import Periods, cut, instant_text
from likeminded.data.user_matrices import UserMatrices

DEFAULT = "best"
"""The method that the others are compared with."""

MOST_K = 1000
ESTIMATE = dict.fromkeys(("value", "low", "high"), float)
"""The last columns of every frame: a figure and its 95% interval."""

_LABELS = {
    DEFAULT: "likeminded",
    "paper": "reconstructed paper",
    "friends": "friends' items",
    "als": "ALS",
    "ease": "EASE",
    "sequence": "what came next",
    "tags": "matching tags",
    "newest": "the newest",
    "random": "a random pick",
    "no_links": "without links",
    "mean": "the mean",
    "followers": "follower count",
    "coverage": "distinct followers",
    "any_item": "seeds for any item",
    "other_item": "seeds for another item",
    "phi": "φ, reconstructed",
    "eta": "η, reconstructed",
}

Keys: TypeAlias = tuple[Any, ...]
"""The values of the columns that name a row of a frame."""

Answers = TypeVar("Answers")
Group = TypeVar("Group")
Model = TypeVar("Model", bound=BaseModel[Any])
AnyScore = TypeVar("AnyScore", bound="Score")


@dataclass(frozen=True)
class Backtest:
    """A fold, with the data that its models may learn from. Row numbers are the fold's."""

    fold: Fold
    data: Dataset
    """The training data. It holds no hidden row, so nothing that is given it can look ahead."""

    periods: Periods
    """Settled, for every fit. Left to itself, a model could choose others once a table is gone."""

    mentioned: Bool
    """For each user, whether the training data names them."""

    @classmethod
    def prepare(cls, fold: Fold, data: Dataset, asked: Periods | None = None) -> Self:
        """Apply a fold to its data set. A time cut settles again the periods that were not `asked` for."""
        data = fold.training_data(data)
        periods = fold.periods if fold.cut is None else replace(asked or Periods(), as_of=fold.cut)
        # Undated events take no periods: the cut is made, and a fit without the dated tables refuses one.
        evidence, periods = cut(
            data, Periods() if fold.whole.events.time is None else periods, fold.whole.feedback
        )
        return cls(fold, data, periods, mentioned=evidence.users.rows(fold.whole.users.series) != NOBODY)

    def fit(self, model: Model, without: Collection[str] = ()) -> Model:
        """Fit a public model on the training data, less the tables in `without`."""
        tables = {name: table for name, table in self.data.tables.items() if name not in without}
        try:
            return model.fit(subset(self.data, tables))
        except DataError as error:
            advice = "Too little is left to fit once the test's events are hidden."
            raise DataError(f"{advice} {error}") from error

    @cached_property
    def evidence(self) -> Evidence:
        """The training evidence, row for row with `data`."""
        return self.fold.training_evidence()

    @cached_property
    def all_users(self) -> UserMatrices:
        return replace(UserMatrices.build(self.evidence, self.periods), mentioned=self.mentioned)

    @property
    def cut_text(self) -> str | None:
        return None if self.fold.cut is None else instant_text(self.fold.cut)

    def undated(self, names: Collection[str]) -> tuple[str, ...]:
        """Those of the named tables that a time cut could not cut."""
        whole = (name for name, table in self.data.tables.items() if table.height and "time" not in table)
        return () if self.fold.cut is None else tuple(name for name in whole if name in names)


@dataclass(frozen=True)
class Score:
    """A metric's jackknife replicates, and the range that it can lie in."""

    replicates: Float64
    bounds: tuple[float, float] = (0.0, 1.0)

    def estimate(self, risk: float = 0.05) -> Estimate:
        return Estimate.from_replicates(self.replicates, *self.bounds, risk)

    def minus(self, other: Self) -> Self:
        """The paired difference. Both scores must leave out the same users in each replicate."""
        bounds = self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0]
        return replace(self, replicates=self.replicates - other.replicates, bounds=bounds)


def run(
    methods: Mapping[str, Answers],
    groups: Mapping[Keys, Group],
    metrics: Callable[[Answers, Group], Mapping[Any, AnyScore]],
) -> dict[Keys, AnyScore]:
    """Score each method's answers on each group of test cases.

    Returns:
        A score for each `(*group, method, metric)`, in that order.
    """
    return {
        (*keys, method, metric): score
        for keys, group in groups.items()
        for method, answers in methods.items()
        for metric, score in metrics(answers, group).items()
    }


def leads(scores: Mapping[Keys, Score], *, lower_is_better: bool = False) -> dict[Keys, Score]:
    """By how much the default beats each other method of a `run`."""
    found = {}
    for (*group, method, metric), theirs in scores.items():
        if method != DEFAULT:
            ours = scores[*group, DEFAULT, metric]
            found[*group, method, metric] = theirs.minus(ours) if lower_is_better else ours.minus(theirs)
    return found


def as_frame(scores: Mapping[Keys, Score], **columns: type) -> pl.DataFrame:
    """A row for each score: its keys, which `columns` names and types, and then `value, low, high`."""
    rows = [(*keys, *astuple(score.estimate())) for keys, score in scores.items()]
    return pl.DataFrame(rows, columns | ESTIMATE, orient="row")


def estimate(frame: pl.DataFrame, **key: object) -> Estimate:
    """The figure in the one row that has these values."""
    return Estimate(*frame.filter(**key).select(*ESTIMATE).row())


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """What a backtest or a study found. A subclass adds its frames as fields, and puts them into words."""

    setup: Any
    """A dataclass of plain values that says what was tested."""

    @cached_property
    def findings(self) -> tuple[str, ...]:
        """What the figures say, with the verdict or the headline first."""
        return tuple(self._findings())

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was tested, and what could mislead."""
        return tuple(self._notes())

    @property
    def summary(self) -> tuple[str, ...]:
        return self.findings + self.notes

    @property
    def verdict(self) -> Verdict | None:
        """The default against the best baseline: "better", "worse" or "unclear". A study has none."""
        return None

    def best_baseline(self) -> str | None:
        return None

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values, with each frame as a list of rows."""
        verdict = {"verdict": self.verdict, "best_baseline": self.best_baseline()} if self.verdict else {}
        frames = {name: frame.to_dicts() for name, frame in self._frames().items()}
        return {**verdict, "summary": list(self.summary), "setup": asdict(self.setup), **frames}

    def __str__(self) -> str:
        return "\n".join(self.summary)

    def _repr_html_(self) -> str:
        """For a notebook: the findings and the main table, with the notes folded."""
        findings, notes = display.sentences(self.findings), display.sentences(self.notes, "Notes")
        return display.notebook_html(repr(self).strip("<>"), findings, self._main_table(), notes)

    def _frames(self) -> dict[str, pl.DataFrame]:
        return {name: part for name, part in vars(self).items() if isinstance(part, pl.DataFrame)}

    @abstractmethod
    def _findings(self) -> Iterator[str]: ...

    @abstractmethod
    def _notes(self) -> Iterator[str]: ...

    @abstractmethod
    def _main_table(self) -> str:
        """The chief figures, from `display.table`."""


def check_dataset(caller: str, data: object) -> None:
    if not isinstance(data, Dataset):
        raise UsageError(f"{caller} takes a Dataset: use Dataset.read(folder) or Dataset(events=frame)")


def by_method(frame: pl.DataFrame, headings: Mapping[str, str]) -> pl.DataFrame:
    """One group's figures as text: a row for each method, and a column for each metric in `headings`."""
    methods = frame["method"].unique(maintain_order=True)
    columns = {
        heading: [estimate(frame, method=method, metric=metric).text() for method in methods]
        for metric, heading in headings.items()
    }
    return pl.DataFrame({"Method": [*map(label, methods)], **columns})


def label(method: str) -> str:
    """A method's name in a sentence."""
    return _LABELS.get(method, method)


def is_taken(name: str) -> bool:
    """Whether a name is, or would be shown as, that of a method with a label."""
    return name.casefold() in {word.casefold() for pair in _LABELS.items() for word in pair}


def in_words(words: Sequence[str]) -> str:
    """The words as a list in a sentence: "a, b and c"."""
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def undated_note(tables: Sequence[str]) -> str:
    return (
        f"There are no dates in {in_words(tables)}, so some links may come from after the cut. That would "
        "flatter every method that uses them."
    )
