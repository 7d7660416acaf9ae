"""The figures of a study, as sentences. Only a comparison with a clear verdict is stated as a difference."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import polars as pl

from likeminded.evaluation.account import listed
from likeminded.evaluation.result import estimate
from likeminded.studying.lists import NEIGHBOURS, STRATEGIES
from likeminded.studying.models import MODELS
from likeminded.studying.result import CLEAR, FALSE_CLAIM_RISK, PROFILE_LABELS, Figures
from likeminded.validation.intervals import SMALLEST_CELL

Found: TypeAlias = dict[str, Any]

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
_CONTESTS = {"auc": "AUC", "f_measure": "F-measure", "diversification": "diversification"}
_STANDINGS = {"higher": "ahead of", "lower": "behind", "unclear": "not clearly different from"}
_BENCHMARKS = ("chance", STRATEGIES["popularity"])
_SIGNS = (
    pl.col("adjusted").is_not_null()
    & pl.col("measure").eq("similarity")
    & ~pl.col("name").str.starts_with("ratio of")
)


def findings(figures: Figures) -> tuple[str, ...]:
    """The strongest signs of being alike, the headline first, and then each later section's main result."""
    comparisons = figures["comparisons"]
    signs = comparisons.filter(_SIGNS)
    strongest = sorted(_clear(signs), key=lambda rows: -abs(rows[0]["adjusted"]))
    opening = [_sentence(rows) for rows in strongest[:_LEADING]]
    if len(strongest) > _LEADING:
        names = tuple(rows[0]["name"] for rows in strongest[_LEADING:])
        opening.append(f"Similarity also differs by {listed(names)}.")
    if not strongest:
        opening = ["No attribute or tie is clearly linked with similarity in this data."]
        opening = opening if signs.height else ["There is no attribute or tie to compare similarity with."]
    later = _clear(comparisons.filter(name="drift"))
    return (*opening, *_doubts(signs), *map(_sentence, later), *_models(figures), *_lists(figures))


def details(comparisons: pl.DataFrame) -> Iterator[str]:
    """These comparisons in full, except that models are compared under the first profile alone."""
    contests = pl.col("measure").is_in(_CONTESTS)
    yield from map(_sentence, _clear(comparisons.filter(~contests)))
    yield from _doubts(comparisons.filter(~contests))
    rows = comparisons.filter(contests, pl.col("profile").eq_missing(pl.col("profile").first()))
    benchmarked = pl.col("reference").is_in(_BENCHMARKS)
    yield from (_standings(part, "subject") for part in rows.filter(benchmarked).partition_by("reference"))
    yield from (
        _standings(part, "reference") for part in rows.filter(~benchmarked).partition_by("measure", "subject")
    )


def notes(figures: Figures) -> Iterator[str]:
    setup, count = figures.setup, figures["comparisons"].height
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
        "Brackets hold 95% intervals over users. A difference is stated only where it is clear at a risk of "
        f"{FALSE_CLAIM_RISK:.0%} for all {count} comparisons together. Cells of fewer than {SMALLEST_CELL} "
        "users are left out."
    )


def _by_name(comparisons: pl.DataFrame) -> list[list[Found]]:
    """Each comparison, with a row for each profile."""
    return [rows.to_dicts() for rows in comparisons.partition_by("name", "measure")]


def _clear(comparisons: pl.DataFrame) -> list[list[Found]]:
    return [rows for rows in _by_name(comparisons) if any(row["verdict"] in CLEAR for row in rows)]


def _lead(rows: list[Found]) -> Found:
    return next(row for row in rows if row["verdict"] in CLEAR)


def _sentence(rows: list[Found]) -> str:
    lead = _lead(rows)
    value, form = lead["value"], "+.0%" if lead["measure"] in _RELATIVE else "+.3f"
    form = "+.1%" if form == "+.0%" and abs(value) < 0.1 else form
    more, fewer = ("more", "more") if value > 0 else ("less", "fewer")
    share = f"{abs(value):{form[1:]}}"
    claim = _SENTENCES[lead["measure"]].format(
        **lead, share=share, more=more, fewer=fewer, times=f"{1 + value:.3g}", size=abs(value)
    )
    facts = [f"{lead['low']:{form}} to {lead['high']:{form}}"]
    if lead["adjusted"] is not None:
        facts.append(f"adjusted {lead['adjusted']:{'+.1%' if abs(lead['adjusted']) < 0.1 else form}}")
    for row in (row for row in rows if row is not lead):
        other = f"{row['value']:{form}}" if row["verdict"] in CLEAR else "unclear"
        facts.append(f"{other} under {PROFILE_LABELS[row['profile']]}")
    claim += " under RTP" * (lead["profile"] == "rtp")
    if lead["adjusted"] is not None and lead["adjusted"] / value < 0.5:
        claim += ", but adjustment removes most of that"
    return f"{_opened(claim)} ({'; '.join(facts)})."


def _doubts(comparisons: pl.DataFrame) -> Iterator[str]:
    verdicts = {rows[0]["name"]: {row["verdict"] for row in rows} for rows in _by_name(comparisons)}
    doubtful = {name: found for name, found in verdicts.items() if not found & set(CLEAR)}
    if names := tuple(name for name, found in doubtful.items() if "unadjusted" in found):
        yield f"The difference for {listed(names)} does not hold up once it is adjusted."
    if names := tuple(name for name, found in doubtful.items() if "unadjusted" not in found):
        yield f"There is no clear difference for {listed(names)}."


def _standings(rows: pl.DataFrame, varying: str) -> str:
    """One subject against several references, or several subjects against one."""
    first, parts = rows.row(0, named=True), []
    for verdict, standing in _STANDINGS.items():
        gaps = rows.filter(verdict=verdict).select(varying, "value").iter_rows()
        if names := tuple(f"{name} ({gap:+.3f})" for name, gap in gaps):
            many = f"{listed(names)} {'are' if len(names) > 1 else 'is'} {standing} {first['reference']}"
            parts.append(many if varying == "subject" else f"{standing} {listed(names)}")
    subject = "" if varying == "subject" else f"{first['subject']} is "
    return f"In {_CONTESTS[first['measure']]}, {subject}{'; '.join(parts)}."


def _models(figures: Figures) -> Iterator[str]:
    profile = figures.setup.profiles[0]
    areas = figures["models"].filter(profile=profile, metric="auc")
    if areas.filter(split="user").height == areas.filter(split="pair").height == len(MODELS):
        hybrid, default = (estimate(areas, split="user", model=name) for name in ("hybrid", "default"))
        yield (
            "For users whose window is hidden, the hybrid model tells alike pairs from others with an AUC of "
            f"{hybrid.text()}, and our default with {default.text()}. The paper's split by pair gives the "
            f"hybrid model {estimate(areas, split='pair', model='hybrid').texts()[0]}."
        )


def _lists(figures: Figures) -> Iterator[str]:
    leads = figures["comparisons"].filter(measure="f_measure", reference=STRATEGIES["popularity"])
    if leads.height:
        ahead = tuple(leads.filter(verdict="higher").sort("value", descending=True)["subject"])
        yield (
            f"Lists from {NEIGHBOURS} neighbours beat global popularity when those are chosen by "
            f"{listed(ahead)}."
            if ahead
            else f"No way of choosing {NEIGHBOURS} neighbours clearly beats global popularity."
        )


def _opened(text: str) -> str:
    return text[0].upper() + text[1:]
