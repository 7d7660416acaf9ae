"""What a study found, as frames."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import Any, Self

import polars as pl

from likeminded.evaluation.account import Account
from likeminded.evaluation.figures import ESTIMATE
from likeminded.studying.entries import Comparison, Entry, Figure, Omission, Row

_KEY_TYPES = {"gap_days": pl.Float64} | dict.fromkeys(("rank", "sample", "windows", "n", "k"), pl.Int64)
KEYS = {
    "tags_per_user": "band",
    "tag_popularity": "rank",
    "attribute_pairs": "attribute profile first second",
    "attribute_gaps": "attribute profile band",
    "attribute_codings": "attribute profile coding",
    "breadth": "attribute level sample",
    "locality": "attribute condition among",
    "ties": "among profile",
    "trends": "feature among profile band",
    "correlations": "feature among profile",
    "self_similarity": "profile gap_days",
    "past_coverage": "windows",
    "past_correlation": "windows profile",
    "models": "split profile model metric",
    "feature_kinds": "split profile features metric",
    "accuracy_by_n": "strategy n",
    "accuracy_by_k": "strategy k",
    "diversification": "strategy k n",
}
"""The columns that name a figure in each frame."""

FALSE_CLAIM_RISK = 0.05
"""The chance, at most, that any of a study's comparisons shows a difference that is not there."""

CLEAR = ("higher", "lower")
PROFILE_LABELS = {"ptp": "PTP", "rtp": "RTP", "item": "items"}

_FIGURE = {"users": pl.Int64, "pairs": pl.Int64} | ESTIMATE
_WORDS = ("topic", "attribute", "name", "profile", "subject", "reference", "measure")
_ADJUSTED = dict.fromkeys(("adjusted", "adjusted_low", "adjusted_high"), pl.Float64)
_COMPARISON = dict.fromkeys((*_WORDS, "verdict"), pl.String) | _ADJUSTED | _FIGURE
_VERDICTS = {"better": "higher", "worse": "lower", "unclear": "unclear"}


@dataclass(frozen=True)
class Setup:
    periods: str
    users: int
    active_users: int
    profiles: tuple[str, ...]
    seed: int
    pairs: int  # This and the next three are as asked for. Each figure gives the size that it reached.
    folds: int
    targets: int
    candidates: int


@dataclass(frozen=True, eq=False)
class Figures:
    setup: Setup
    frames: Mapping[str, pl.DataFrame]  # Each ends in `users, pairs, value, low, high`.
    omissions: pl.DataFrame  # `topic, reason`

    @classmethod
    def of(cls, setup: Setup, entries: Iterable[Entry]) -> Self:
        """This is the one way out for a figure, so it is here that those of too few users are left out."""
        entries = list(entries)
        shown = [entry for entry in entries if not isinstance(entry, Omission) and entry.figure.shown]
        frames = {name: _frame(name, [row for row in shown if isinstance(row, Row)]) for name in KEYS}
        frames["comparisons"] = _comparisons([entry for entry in shown if isinstance(entry, Comparison)])
        omissions = [astuple(entry) for entry in entries if isinstance(entry, Omission)]
        return cls(
            setup, frames, pl.DataFrame(omissions, {"topic": pl.String, "reason": pl.String}, orient="row")
        )

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.frames[name]

    def omitted(self, topic: str) -> list[str]:
        """What is missing from that part, and what would bring it."""
        return self.omissions.filter(topic=topic)["reason"].to_list()


@dataclass(frozen=True, eq=False, repr=False)
class Study(Account, Figures):
    """The figures of a study, and what they say. `study["models"]` is one of its `frames`."""

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values, with each frame as a list of rows."""
        return self._plain(self.setup, {"omissions": self.omissions, **self.frames})

    def __repr__(self) -> str:
        return f"<Study of {self.setup.active_users:,} active users>"


def _verdict(comparison: Comparison, risk: float) -> str:
    """An adjusted figure decides, if the plain one leans its way."""
    plain, adjusted = comparison.figure, comparison.adjusted or comparison.figure
    if adjusted.verdict(risk) != "unclear" and adjusted.replicates[0] * plain.replicates[0] > 0:
        return _VERDICTS[adjusted.verdict(risk)]
    return "unclear" if plain.verdict(risk) == "unclear" else "unadjusted"


def _cells(figure: Figure) -> tuple[object, ...]:
    return figure.users, figure.pairs, *astuple(figure.estimate())


def _frame(name: str, rows: list[Row]) -> pl.DataFrame:
    keys = {key: _KEY_TYPES.get(key, pl.String) for key in KEYS[name].split()}
    cells = [(*row.keys, *_cells(row.figure)) for row in rows if row.frame == name]
    return pl.DataFrame(cells, keys | _FIGURE, orient="row")


def _comparisons(found: list[Comparison]) -> pl.DataFrame:
    rows, found = [], [one for one in found if one.adjusted is None or one.adjusted.shown]
    for one in found:
        verdict = _verdict(one, FALSE_CLAIM_RISK / len(found))
        adjusted = (None,) * 3 if one.adjusted is None else astuple(one.adjusted.estimate())
        rows.append((*(getattr(one, word) for word in _WORDS), verdict, *adjusted, *_cells(one.figure)))
    return pl.DataFrame(rows, _COMPARISON, orient="row")
