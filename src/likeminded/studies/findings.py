"""What a study found, as frames and as sentences.

Only a comparison with a clear verdict is stated as a difference.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Any, Self, TypeAlias

import polars as pl

from likeminded.core import display
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.evaluation.backtest import ESTIMATE, Result, as_frame, estimate, in_words
from likeminded.studies.lists import NEIGHBOURS, STRATEGIES
from likeminded.studies.models import MODELS
from likeminded.studies.statistics import Comparison, Entry, Omission, Row

_KEY_TYPES = {"gap_days": float} | dict.fromkeys(("rank", "sample", "windows", "n", "k"), int)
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

_SIZES = {"users": int, "pairs": int}
_WORDS = ("topic", "attribute", "name", "profile", "subject", "reference", "measure")
_ADJUSTED = dict.fromkeys(("adjusted", "adjusted_low", "adjusted_high"), float)
_COMPARISON = dict.fromkeys((*_WORDS, "verdict"), str) | _ADJUSTED | _SIZES | ESTIMATE
_VERDICTS = {"better": "higher", "worse": "lower", "unclear": "unclear"}

_LEADING = 6
_SENTENCES = {
    "similarity": "{subject} are {share} {more} alike than {reference}",
    "cohesion": "{subject} are {share} {more} alike than {reference}",
    "breadth": "{subject} hold {share} {fewer} different tags between them than as many {reference}",
    "locality": "friends are {times} times as likely as {reference} to be {subject}",
    "self-similarity": "users are {share} {more} like {subject} than like {reference}",
    "persistence": "a pair's similarity has a correlation of {value:.3f} with {subject}",
    "correlation": "similarity correlates {size:.3f} {more} with {subject} than with {reference}",
}
_RELATIVE = ("similarity", "cohesion", "breadth", "locality", "self-similarity")
_METRICS = {"auc": "AUC", "f_measure": "F-measure", "diversification": "diversification"}
_STANDINGS = {"higher": "ahead of", "lower": "behind", "unclear": "not clearly different from"}
_BENCHMARKS = ("chance", STRATEGIES["popularity"])
_SIGNS = (
    pl.col("adjusted").is_not_null()
    & pl.col("measure").eq("similarity")
    & ~pl.col("name").str.starts_with("ratio of")
)
"""The comparisons of pairs that have something in common with pairs that do not."""

Found: TypeAlias = dict[str, Any]
"""A row of the frame `comparisons`."""


@dataclass(frozen=True)
class Setup:
    """Who was studied, and the sizes of the experiments."""

    periods: str
    users: int
    active_users: int
    profiles: tuple[str, ...]
    seed: int
    pairs: int  # This and the next three are as asked for. Each figure gives the size that it reached.
    folds: int
    targets: int
    candidates: int


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """The figures of a study, and what they say. `study["models"]` is one of its `frames`."""

    setup: Setup
    frames: Mapping[str, pl.DataFrame]  # Each ends in `users, pairs, value, low, high`.
    omissions: pl.DataFrame  # `topic, reason`

    @classmethod
    def from_entries(cls, setup: Setup, entries: Iterable[Entry]) -> Self:
        """Gather the frames. It is the one way out for a statistic, so those of too few users end here."""
        entries = list(entries)
        shown = [entry for entry in entries if not isinstance(entry, Omission) and entry.statistic.shown]
        frames = {name: _frame(name, [row for row in shown if isinstance(row, Row)]) for name in KEYS}
        frames["comparisons"] = _comparisons([entry for entry in shown if isinstance(entry, Comparison)])
        omissions = [astuple(entry) for entry in entries if isinstance(entry, Omission)]
        return cls(setup, frames, pl.DataFrame(omissions, {"topic": str, "reason": str}, orient="row"))

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.frames[name]

    def omitted(self, topic: str) -> list[str]:
        """What is missing from that part, and what would bring it."""
        return self.omissions.filter(topic=topic)["reason"].to_list()

    def __repr__(self) -> str:
        return f"<Study of {self.setup.active_users:,} active users>"

    def _frames(self) -> dict[str, pl.DataFrame]:
        return {"omissions": self.omissions, **self.frames}

    def _main_table(self) -> str:
        """Every sign of being alike under the first profile: the clear ones first, and then by strength."""
        profile, order = self.setup.profiles[0], (~pl.col("verdict").is_in(CLEAR), -pl.col("adjusted").abs())
        signs = self["comparisons"].filter(_SIGNS, profile=profile).sort(order, maintain_order=True)
        rows = [
            (
                row["subject"],
                row["reference"],
                "{value:+.0%} ({low:+.0%} to {high:+.0%})".format(**row),
                f"{row['adjusted']:+.1%}",
                row["verdict"] if row["verdict"] in CLEAR else "unclear",
            )
            for row in signs.iter_rows(named=True)
        ]
        headings = [
            "Pairs",
            "Compared with",
            f"Similarity ({PROFILE_LABELS[profile]})",
            "Adjusted",
            "Verdict",
        ]
        return display.table(pl.DataFrame(rows, headings, orient="row"))

    def _findings(self) -> Iterator[str]:
        """The strongest signs of being alike, and then each later section's main result."""
        signs = self["comparisons"].filter(_SIGNS)
        strongest = sorted(_clear(signs), key=lambda rows: -abs(rows[0]["adjusted"]))
        yield from map(_sentence, strongest[:_LEADING])
        if names := [rows[0]["name"] for rows in strongest[_LEADING:]]:
            yield f"Similarity also differs by {in_words(names)}."
        if signs.is_empty():
            yield "There is no attribute or tie to compare similarity with."
        elif not strongest:
            yield "No attribute or tie is clearly linked with similarity in this data."
        drift = map(_sentence, _clear(self["comparisons"].filter(name="drift")))
        yield from (*_doubts(signs), *drift, *_models(self), *_lists(self))

    def _notes(self) -> Iterator[str]:
        setup, count = self.setup, self["comparisons"].height
        kind = " by item" if setup.profiles == ("item",) else " (PTP, unless RTP is named)"
        yield (
            f"Similarity is the cosine of two profiles{kind} over the window, so this is about the "
            f"{setup.active_users:,} active users of {setup.users:,} ({setup.periods}). It shows what goes "
            "together, not what causes what."
        )
        yield (
            "Users with broad, mainstream taste resemble everyone. An adjusted figure allows for that: it "
            "compares similarity with what each user's mean similarity to everyone would give."
        )
        yield (
            "Brackets hold 95% intervals over users. A difference is stated only where it is clear at a risk "
            f"of {FALSE_CLAIM_RISK:.0%} for all {count} comparisons together. Cells of fewer than "
            f"{SMALLEST_CELL} users are left out."
        )


def details(comparisons: pl.DataFrame) -> Iterator[str]:
    """Sentences for all these comparisons, except that models are compared under the first profile alone."""
    by_metric = pl.col("measure").is_in(_METRICS)
    yield from map(_sentence, _clear(comparisons.filter(~by_metric)))
    yield from _doubts(comparisons.filter(~by_metric))
    rows = comparisons.filter(by_metric, pl.col("profile").eq_missing(pl.col("profile").first()))
    benchmarked = pl.col("reference").is_in(_BENCHMARKS)
    yield from (_standings(part, "subject") for part in rows.filter(benchmarked).partition_by("reference"))
    for part in rows.filter(~benchmarked).partition_by("measure", "subject"):
        yield _standings(part, "reference")


def _frame(name: str, rows: list[Row]) -> pl.DataFrame:
    columns = {key: _KEY_TYPES.get(key, str) for key in KEYS[name].split()}
    own = [(row.keys, row.statistic) for row in rows if row.frame == name]
    return as_frame({(*keys, one.users, one.pairs): one for keys, one in own}, **columns, **_SIZES)


def _verdict(comparison: Comparison, risk: float) -> str:
    """A comparison's verdict. An adjusted statistic decides, if the plain one has the same sign."""
    plain, adjusted = comparison.statistic, comparison.adjusted or comparison.statistic
    if adjusted.verdict(risk) != "unclear" and adjusted.replicates[0] * plain.replicates[0] > 0:
        return _VERDICTS[adjusted.verdict(risk)]
    return "unclear" if plain.verdict(risk) == "unclear" else "unadjusted"


def _comparisons(found: list[Comparison]) -> pl.DataFrame:
    """The frame `comparisons`. Its verdicts share out the risk of a false claim (Bonferroni)."""
    rows, found = [], [one for one in found if one.adjusted is None or one.adjusted.shown]
    for one in found:
        words, plain = [getattr(one, word) for word in _WORDS], one.statistic
        adjusted = (None,) * 3 if one.adjusted is None else astuple(one.adjusted.estimate())
        verdict = _verdict(one, FALSE_CLAIM_RISK / len(found))
        rows.append((*words, verdict, *adjusted, plain.users, plain.pairs, *astuple(plain.estimate())))
    return pl.DataFrame(rows, _COMPARISON, orient="row")


def _by_name(comparisons: pl.DataFrame) -> list[list[Found]]:
    """Each comparison, with a row for each profile."""
    return [rows.to_dicts() for rows in comparisons.partition_by("name", "measure")]


def _clear(comparisons: pl.DataFrame) -> list[list[Found]]:
    return [rows for rows in _by_name(comparisons) if any(row["verdict"] in CLEAR for row in rows)]


def _sentence(rows: list[Found]) -> str:
    """State one comparison under its first clear profile, with the other profiles in brackets."""
    lead = next(row for row in rows if row["verdict"] in CLEAR)
    value, form = lead["value"], "+.0%" if lead["measure"] in _RELATIVE else "+.3f"
    form = "+.1%" if form == "+.0%" and abs(value) < 0.1 else form
    more, fewer = ("more", "more") if value > 0 else ("less", "fewer")
    sizes = {"share": f"{abs(value):{form[1:]}}", "times": f"{1 + value:.3g}", "size": abs(value)}
    claim = _SENTENCES[lead["measure"]].format(**lead, **sizes, more=more, fewer=fewer)
    facts = [f"{lead['low']:{form}} to {lead['high']:{form}}"]
    if lead["adjusted"] is not None:
        facts.append(f"adjusted {lead['adjusted']:{'+.1%' if abs(lead['adjusted']) < 0.1 else form}}")
    for row in (row for row in rows if row is not lead):
        other = f"{row['value']:{form}}" if row["verdict"] in CLEAR else "unclear"
        facts.append(f"{other} under {PROFILE_LABELS[row['profile']]}")
    claim += " under RTP" * (lead["profile"] == "rtp")
    if lead["adjusted"] is not None and lead["adjusted"] / value < 0.5:
        claim += ", but adjustment removes most of that"
    return f"{claim[0].upper()}{claim[1:]} ({'; '.join(facts)})."


def _doubts(comparisons: pl.DataFrame) -> Iterator[str]:
    """Name the comparisons that are clear under no profile."""
    verdicts = {rows[0]["name"]: {row["verdict"] for row in rows} for rows in _by_name(comparisons)}
    doubtful = {name: found for name, found in verdicts.items() if not found & set(CLEAR)}
    if names := tuple(name for name, found in doubtful.items() if "unadjusted" in found):
        yield f"The difference for {in_words(names)} does not hold up once it is adjusted."
    if names := tuple(name for name, found in doubtful.items() if "unadjusted" not in found):
        yield f"There is no clear difference for {in_words(names)}."


def _standings(rows: pl.DataFrame, varying: str) -> str:
    """A sentence on one subject against several references, or on several subjects against one."""
    first, parts = rows.row(0, named=True), []
    for verdict, standing in _STANDINGS.items():
        gaps = rows.filter(verdict=verdict).select(varying, "value").iter_rows()
        if names := tuple(f"{name} ({gap:+.3f})" for name, gap in gaps):
            many = f"{in_words(names)} {'are' if len(names) > 1 else 'is'} {standing} {first['reference']}"
            parts.append(many if varying == "subject" else f"{standing} {in_words(names)}")
    subject = "" if varying == "subject" else f"{first['subject']} is "
    return f"In {_METRICS[first['measure']]}, {subject}{'; '.join(parts)}."


def _models(study: Study) -> Iterator[str]:
    profile = study.setup.profiles[0]
    areas = study["models"].filter(profile=profile, metric="auc")
    if areas.filter(split="user").height == areas.filter(split="pair").height == len(MODELS):
        hybrid, default = (estimate(areas, split="user", model=name) for name in ("hybrid", "default"))
        yield (
            "For users whose window is hidden, the hybrid model tells alike pairs from others with an AUC of "
            f"{hybrid.text()}, and our default with {default.text()}. The paper's split by pair gives the "
            f"hybrid model {estimate(areas, split='pair', model='hybrid').texts()[0]}."
        )


def _lists(study: Study) -> Iterator[str]:
    leads = study["comparisons"].filter(measure="f_measure", reference=STRATEGIES["popularity"])
    if ahead := leads.filter(verdict="higher").sort("value", descending=True)["subject"].to_list():
        ways = in_words(ahead)
        yield f"Lists from {NEIGHBOURS} neighbours beat global popularity when those are chosen by {ways}."
    elif leads.height:
        yield f"No way of choosing {NEIGHBOURS} neighbours clearly beats global popularity."
