"""The report of a study."""

from collections.abc import Iterator

import polars as pl

from likeminded.reports.charts import ACCENT, SECOND, Dots, Lines, Series, heat
from likeminded.reports.frames import chart, grid, labelled, listing, topic_section
from likeminded.reports.page import Cell, Chart, Page, Section, Table, Tile, sections_of
from likeminded.reports.study_experiments import list_section, model_section
from likeminded.studying.findings import details
from likeminded.studying.result import PROFILE_LABELS, Study
from likeminded.validation.intervals import Estimate

_PROFILES = Series("profile", {"PTP": ACCENT, "RTP": SECOND, "items": ACCENT})
_MEAN = "Mean similarity"
_ESTIMATE = ("value", "low", "high")
_FIGURES = {
    "message count": "Fig. 3",
    "messaging days": "Fig. 3",
    "common friends": "Fig. 4",
    "ratio of common friends": "Fig. 4",
    "common groups": "Fig. 5",
    "ratio of common groups": "Fig. 5",
}


def study_page(study: Study, title: str) -> Page:
    sections = sections_of(
        study,
        _overview,
        _tags,
        _attributes,
        _ties,
        _time,
        _individuality,
        model_section,
        list_section,
        _setup,
    )
    subtitle = f"What makes {study.setup.active_users:,} active users alike in taste"
    return Page(title, subtitle, study.findings, sections, None, list(_tiles(study)), study.notes)


def _tiles(study: Study) -> Iterator[Tile]:
    profile = study.setup.profiles[0]
    for among, *figure in study["ties"].filter(profile=profile).select("among", *_ESTIMATE).iter_rows():
        yield f"Cosine, {among}", Cell.of(Estimate(*figure))
    areas = study["models"].filter(
        pl.col("model").is_in(["hybrid", "default"]), profile=profile, split="user"
    )
    for model, *figure in areas.filter(metric="auc").select("model", *_ESTIMATE).iter_rows():
        yield f"AUC, {model} model", Cell.of(Estimate(*figure))


def _overview(study: Study) -> Iterator[Section]:
    comparisons = labelled(study["comparisons"])
    signs = comparisons.filter(pl.col("adjusted").is_not_null(), measure="similarity")
    adjusted = signs.with_columns(value="adjusted", low="adjusted_low", high="adjusted_high")
    dots = Dots("name", "More alike by", _PROFILES, percent=True)
    drawn = [*chart("As measured", signs, dots), *chart("Adjusted", adjusted, dots)]
    rows = [
        [
            Cell(row["name"], f"{row['subject']}, against {row['reference']}"),
            Cell(row["profile"] or "", row["measure"].replace("_", "-")),
            Cell(*Estimate(row["value"], row["low"], row["high"]).texts("+")),
            Cell(*Estimate(row["adjusted"], row["adjusted_low"], row["adjusted_high"]).texts("+"))
            if row["adjusted"] is not None
            else Cell(""),
            Cell(row["verdict"], f"{row['users']:,} users"),
        ]
        for row in comparisons.iter_rows(named=True)
    ]
    table = Table(
        "Every comparison", ["Comparison", "Of", "Difference", "Adjusted", "Verdict"], rows, 2, True
    )
    text = (
        "Pairs that have something in common, against pairs that do not. An amount is cut at its median, and "
        "a ratio at the median of those above zero. PTP weighs a tag by how often a user met it, and RTP "
        "also by how rare it is."
    )
    yield Section("Overview", [text] if drawn else [], drawn, [table])


def _tags(study: Study) -> Iterator[Section]:
    counts, ranks, share = study["tags_per_user"], study["tag_popularity"], "Share of active users"
    size = f"{study.setup.active_users:,} users"
    drawn = [
        *chart("Tags per user", counts, Dots("band", share, percent=True), "Fig. 1a", size),
        *chart("Tag popularity", ranks, Lines("rank", ("Rank of the tag", share), log=True), "Fig. 1b", size),
    ]
    tables = [*listing("Tags per user", counts), *listing("Tag popularity", ranks)]
    text = "Section 3. A user holds the tags of the items that they viewed in the window."
    yield Section("Tags", [text, *study.omitted("tags")], drawn, tables)


def _attributes(study: Study) -> Iterator[Section]:
    text = (
        "Section 4.1. A heat map shows up to eight values: the commonest, or bands of a number. Breadth is "
        "the number of different tags that a sample of one size holds. To see whether the pair of values "
        "says more than their gap, half the users give the mean for each, and the other half test it."
    )
    names = study["attribute_gaps"]["attribute"].unique(maintain_order=True)
    yield Section("Attributes", [*[text] * bool(len(names)), *study.omitted("attributes")])
    yield from (_attribute(study, name) for name in names)


def _attribute(study: Study, name: str) -> Section:
    pairs, gaps, codings, breadth, locality = (
        labelled(study[frame].filter(attribute=name).drop("attribute"))
        for frame in ("attribute_pairs", "attribute_gaps", "attribute_codings", "breadth", "locality")
    )
    drawn = list[Chart]()
    for (profile,), cells in pairs.partition_by("profile", as_dict=True).items():
        drawn += chart(f"By pair, {profile}", cells, heat, "Table 1, fig. 2")
    if "same" in gaps["band"]:
        drawn += chart("Same or different", gaps, Dots("band", _MEAN, _PROFILES))
    else:
        drawn += chart("By gap", gaps, Lines("band", (f"Gap in {name}", _MEAN), _PROFILES))
    axis = "Correlation with similarity"
    drawn += chart("The pair against the gap", codings, Dots("coding", axis, _PROFILES))
    if breadth.height:
        axis = f"Different tags among {breadth['sample'][0]:,} users"
        drawn += chart("Breadth", breadth, Dots("level", axis))
    if locality.height:
        axis = f"Share {locality['condition'][0]}"
        drawn += chart("How local friendships are", locality, Dots("among", axis, percent=True))
    tables = [
        *grid("Similarity by pair", pairs, ["first", "second"], ["profile"]),
        *grid("Similarity by gap", gaps, ["band"], ["profile"]),
    ]
    own = study["comparisons"].filter(topic="attributes", attribute=name)
    return Section(f"Attribute: {name}", [], drawn, tables, list(details(own)))


def _ties(study: Study) -> Iterator[Section]:
    trends = labelled(study["trends"].filter(pl.col("feature").is_in(_FIGURES)))
    dots = Dots("among", _MEAN, _PROFILES)
    drawn = list(chart("Friends and strangers", labelled(study["ties"]), dots, "Table 2"))
    for (feature, among), points in trends.partition_by("feature", "among", as_dict=True).items():
        lines = Lines("band", (str(feature).capitalize(), _MEAN), _PROFILES)
        drawn += chart(f"{feature}, among {among}".capitalize(), points, lines, _FIGURES[str(feature)])
    tables = [
        *grid("Similarity by band", trends, ["feature", "among", "band"], ["profile"]),
        *grid(
            "Correlation with similarity", labelled(study["correlations"]), ["feature", "among"], ["profile"]
        ),
    ]
    text = (
        "Section 4.2. Followees count as friends. Linked pairs are friends or message partners, and messages "
        "are those of the span before the window. A ratio divides what two users share by the geometric mean "
        "of what each has."
    )
    yield topic_section(study, "ties", "Social ties", text, drawn, tables)


def _time(study: Study) -> Iterator[Section]:
    own, coverage, correlation = (
        labelled(study[name]) for name in ("self_similarity", "past_coverage", "past_correlation")
    )
    span = pl.format(
        "past {} window{}", "windows", pl.when(windows=1).then(pl.lit("")).otherwise(pl.lit("s"))
    )
    coverage, correlation = (frame.with_columns(windows=span) for frame in (coverage, correlation))
    lines = Lines("gap_days", ("Days before the window", "Similarity to oneself"), _PROFILES)
    shares = Dots("windows", "Share also active then", percent=True)
    dots = Dots("windows", "Correlation of the two similarities", _PROFILES)
    drawn = [
        *chart("Self-similarity", own, lines, "Fig. 6"),
        *chart("Coverage of the past", coverage, shares, "Table 3"),
        *chart("Correlation with the past", correlation, dots, "Table 3"),
    ]
    text = (
        "Section 4.3. The paper's day, week and month are 1, 7 and 30 windows here. Drift is adjusted for "
        "the trends that everyone followed."
    )
    tables = list(grid("Self-similarity by gap", own, ["gap_days"], ["profile"]))
    yield topic_section(study, "time", "Time", text, drawn, tables)


def _individuality(study: Study) -> Iterator[Section]:
    trends, drawn = labelled(study["trends"].filter(feature="individuality")), list[Chart]()
    for (profile,), points in trends.partition_by("profile", as_dict=True).items():
        lines = Lines("band", ("Product of individualities", _MEAN), _PROFILES)
        drawn += chart(f"Individuality, {profile}", points, lines, "Fig. 7")
    text = (
        "Section 4.4. Despite its name, individuality is high for mainstream taste. It comes from the same "
        "profiles as similarity does, so this rises by construction, and is no finding."
    )
    tables = list(listing("Similarity by band", trends.drop("feature", "among")))
    yield Section("Individuality", [text], drawn, tables)


def _setup(study: Study) -> Iterator[Section]:
    setup = study.setup
    tuning = "one hold-out of a fifth" if setup.folds == 1 else f"{setup.folds}-fold cross-validation"
    facts = {
        "Follows": "Who are Like-minded: Mining User Interest Similarity in Online Social Networks",
        "Periods": setup.periods,
        "Profiles": ", ".join(PROFILE_LABELS[name] for name in setup.profiles),
        "Models": f"Up to {setup.pairs:,} pairs, split 70 to 30. Settings are chosen by {tuning}.",
        "Lists": f"Up to {setup.targets:,} targets, with {setup.candidates:,} candidates and their friends",
        "Intervals": "The jackknife, which leaves out users with all their pairs. Nothing is fitted again.",
        "Seed": str(setup.seed),
    }
    table = Table.of_facts("Settings", facts)
    yield Section("How it was studied", tables=[table])
