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
from likeminded.studies.statistics import Comparison, Entry, Omission, Row, number

_KEY_TYPES = {"gap_days": float, "at_least": float} | dict.fromkeys(
    ("rank", "sample", "windows", "n", "k"), int
)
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
    "self_similarity_shares": "profile gap_days at_least",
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

PAPER = "Who are Like-minded: Mining User Interest Similarity in Online Social Networks"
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
_DOUBTS = {
    "cohesion": "{subject} are not clearly more or less alike than {reference}",
    "breadth": "{subject} do not clearly hold more or fewer different tags than as many {reference}",
    "locality": "friends are not clearly more or less likely than {reference} to be {subject}",
    "self-similarity": "users are not clearly more or less like {subject} than like {reference}",
    "persistence": "a pair's similarity has no clear correlation with {subject}",
    "correlation": "similarity does not clearly correlate more or less with {subject} than with {reference}",
}
_RELATIVE = ("similarity", "cohesion", "breadth", "locality", "self-similarity")
_METRICS = {"auc": "AUC", "f_measure": "F-measure", "diversification": "diversification"}
_STANDINGS = {"higher": "ahead of", "lower": "behind", "unclear": "not clearly different from"}
_BENCHMARKS = ("chance", STRATEGIES["popularity"])
_ALONE = {
    "interest": "how mainstream the other user is",
    "social": "social ties",
    "demographic": "the users' attributes",
}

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
        """Every sign of being alike, under the first profile."""
        profile = self.setup.profiles[0]
        rows = [
            (
                row["subject"],
                row["reference"],
                "{adjusted:+.1%} ({adjusted_low:+.1%} to {adjusted_high:+.1%})".format(**row),
                percent(row["value"]),
                row["verdict"] if row["verdict"] in CLEAR else "unclear",
            )
            for row in ranked_signs(self).filter(profile=profile).iter_rows(named=True)
        ]
        headings = [
            "Pairs",
            "Compared with",
            f"More alike by ({PROFILE_LABELS[profile]}, adjusted)",
            "As measured",
            "Verdict",
        ]
        return display.table(pl.DataFrame(rows, headings, orient="row"))

    def _findings(self) -> Iterator[str]:
        """The strongest signs of being alike, and then each later section's main result."""
        signs = ranked_signs(self)
        strongest = _clear(signs)
        yield from (_sentence([_lead(rows)]) for rows in strongest[:_LEADING])
        if names := [rows[0]["name"] for rows in strongest[_LEADING:]]:
            yield f"There is also a clear difference for {in_words(names)}."
        if signs.is_empty():
            yield "There is no attribute or tie to compare similarity with."
        elif not strongest:
            yield "No attribute or tie is clearly linked with similarity in this data."
        yield from _doubts(signs)
        if signs.height:
            yield (
                "The adjusted figure decides what counts as clear, and the order above. Users with broad, "
                "mainstream taste resemble everyone, which can make a tie or a trait seem to matter when it "
                "does not. Adjusting takes that out."
            )
        drift = (_sentence([_lead(rows)]) for rows in _clear(self["comparisons"].filter(name="drift")))
        yield from (*drift, *_models(self), *_predictors(self), *_lists(self))

    def _notes(self) -> Iterator[str]:
        setup, count = self.setup, self["comparisons"].height
        tagged = setup.profiles != ("item",)
        yield (
            f"Similarity is the cosine of two users' {'tags' if tagged else 'items'} in the window, so this "
            f"is about the {setup.active_users:,} active users of {setup.users:,} ({setup.periods}). It "
            "shows what goes together, not what causes what."
        )
        if tagged:
            yield (
                "PTP weighs a tag by how often a user met it, and RTP also by how rare it is. Figures are "
                "under PTP unless RTP is named."
            )
        yield (
            "An adjusted figure compares a pair's similarity with what each user's mean similarity to "
            "everyone would give."
        )
        yield (
            "Brackets hold 95% intervals over users. A difference is stated only where it is clear at a risk "
            f"of {FALSE_CLAIM_RISK:.0%} for all {count} comparisons together. Cells of fewer than "
            f"{SMALLEST_CELL} users are left out."
        )
        yield f'The paper that this study follows is "{PAPER}".'


def ranked_signs(study: Study) -> pl.DataFrame:
    """The comparisons of pairs that have something in common with pairs that do not.

    They are in the order of the summary and the overview: those clear under the first profile, those clear
    under another, and the rest, each by the size of the adjusted figure that its sentence would give.
    """
    signs = study["comparisons"].filter(~pl.col("name").str.starts_with("ratio of"), measure="similarity")

    def rank(rows: list[Found]) -> tuple[int, float]:
        place = next((place for place, row in enumerate(rows) if row["verdict"] in CLEAR), None)
        return (len(PROFILE_LABELS) if place is None else place), -abs(rows[place or 0]["adjusted"])

    return pl.DataFrame([row for rows in sorted(_by_name(signs), key=rank) for row in rows], signs.schema)


def percent(share: float) -> str:
    """A signed share, with a decimal where it is small."""
    return f"{share:+.1%}" if abs(share) < 0.1 else f"{share:+.0%}"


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


def _lead(rows: list[Found]) -> Found:
    """A comparison under its first clear profile."""
    return next(row for row in rows if row["verdict"] in CLEAR)


def _sentence(rows: list[Found]) -> str:
    """State one comparison by the figure that decides it, under its first clear profile.

    The brackets hold its interval, the plain figure if it is an adjusted one, and the other profiles'.
    """
    lead = _lead(rows)
    adjusted = lead["adjusted"] is not None
    figure = ("adjusted", "adjusted_low", "adjusted_high") if adjusted else tuple(ESTIMATE)
    value, low, high = (lead[column] for column in figure)
    text = percent if lead["measure"] in _RELATIVE else "{:+.3f}".format
    text = _times if lead["measure"] == "locality" else text
    more, fewer = ("more", "more") if value > 0 else ("less", "fewer")
    sizes = {"share": percent(value)[1:], "times": _times(value), "size": abs(value)}
    claim = _SENTENCES[lead["measure"]].format(**lead, **sizes, more=more, fewer=fewer)
    claim += " under RTP" * (lead["profile"] == "rtp") + ", once adjusted" * adjusted
    facts = [f"{text(low)} to {text(high)}"]
    if adjusted:
        shrunk = ", but adjustment removes most of that" * (value / lead["value"] < 0.5)
        facts.append(f"{text(lead['value'])} as measured{shrunk}")
    for row in (row for row in rows if row is not lead):
        other = f"{text(row[figure[0]])}{' adjusted' * adjusted}" if row["verdict"] in CLEAR else "unclear"
        facts.append(f"{other} under {PROFILE_LABELS[row['profile']]}")
    return f"{_opening(claim)} ({'; '.join(facts)})."


def _times(share: float) -> str:
    return number(float(f"{1 + share:.3g}"))


def _opening(text: str) -> str:
    return text[0].upper() + text[1:]


def _doubts(comparisons: pl.DataFrame) -> Iterator[str]:
    """The comparisons that are clear under no profile. Signs of being alike are only named."""
    unadjusted, unclear = [], []
    for rows in _by_name(comparisons):
        verdicts, first = {row["verdict"] for row in rows}, rows[0]
        if verdicts & set(CLEAR):
            continue
        if "unadjusted" in verdicts and first["name"] == "drift":
            yield "Taste changes over time, but not clearly beyond the trends that everyone followed."
        elif "unadjusted" in verdicts:
            unadjusted.append(first["name"])
        elif first["measure"] in _DOUBTS:
            yield f"{_opening(_DOUBTS[first['measure']].format(**first))}."
        else:
            unclear.append(first["name"])
    if unadjusted:
        yield f"The difference for {in_words(unadjusted)} does not hold up once it is adjusted."
    if unclear:
        yield f"There is no clear difference for {in_words(unclear)}."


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
            "For users whose window is hidden, the paper's hybrid model, as we rebuilt it, tells alike pairs "
            f"from others with an AUC of {hybrid.text()}, and our default with {default.text()}. Chance is "
            "0.5, and perfect is 1."
        )


def _predictors(study: Study) -> Iterator[str]:
    """How well each kind of feature predicts by itself."""
    areas = study["feature_kinds"].filter(profile=study.setup.profiles[0], metric="auc", split="user")
    alone = areas.filter(pl.col("features").is_in(_ALONE)).sort("value", descending=True, maintain_order=True)
    if alone.height > 1:
        past = "higher" in study["comparisons"].filter(name="past taste")["verdict"]
        words = _ALONE | ({"interest": f"past taste, together with {_ALONE['interest']}"} if past else {})
        best = f"The best predictor is {words[alone['features'][0]]}. " * (alone["low"][0] > alone["high"][1])
        figures = [f"{area:.3f} from {name} features" for name, area in alone["features", "value"].rows()]
        rare = " A tie that few pairs have can be a strong sign and still predict little."
        rare *= "social" in alone["features"][1:]
        yield f"{best}Given one kind of feature, a decision tree has an AUC of {in_words(figures)}.{rare}"


def _lists(study: Study) -> Iterator[str]:
    leads = study["comparisons"].filter(measure="f_measure", reference=STRATEGIES["popularity"])
    if ahead := leads.filter(verdict="higher").sort("value", descending=True)["subject"].to_list():
        ways = in_words(ahead)
        yield f"Lists from {NEIGHBOURS} neighbours beat global popularity when those are chosen by {ways}."
    elif leads.height:
        yield f"No way of choosing {NEIGHBOURS} neighbours clearly beats global popularity."
