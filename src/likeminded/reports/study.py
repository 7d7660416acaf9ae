"""The report of a study."""

from collections.abc import Iterator

import polars as pl

from likeminded.progress import track
from likeminded.reports import charts
from likeminded.reports.frames import chart, grid, labelled, listing
from likeminded.reports.page import Cell, Chart, Page, Section, Table, Tile
from likeminded.reports.study_experiments import list_section, model_section
from likeminded.studying.findings import details
from likeminded.studying.result import Study, profile_label
from likeminded.validation.intervals import Estimate

_COLOURS = {"PTP": charts.ACCENT, "RTP": charts.SECOND, "items": charts.ACCENT}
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
    makers = (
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
    sections = [section for make in track("Drawing charts", makers) for section in make(study)]
    subtitle = f"What makes {study.setup.active_users:,} active users alike in taste"
    return Page(title, subtitle, study.findings, sections, None, list(_tiles(study)), study.notes)


def _tiles(study: Study) -> Iterator[Tile]:
    profile = study.setup.profiles[0]
    for among, *figure in study["ties"].filter(profile=profile).select("among", *_ESTIMATE).iter_rows():
        yield f"Cosine, {among}", Cell(*Estimate(*figure).texts())
    areas = study["models"].filter(
        pl.col("model").is_in(["hybrid", "default"]), profile=profile, split="user"
    )
    for model, *figure in areas.filter(metric="auc").select("model", *_ESTIMATE).iter_rows():
        yield f"AUC, {model} model", Cell(*Estimate(*figure).texts())


def _overview(study: Study) -> Iterator[Section]:
    comparisons = labelled(study["comparisons"])
    signs = comparisons.filter(pl.col("adjusted").is_not_null(), measure="similarity")
    adjusted = signs.with_columns(value="adjusted", low="adjusted_low", high="adjusted_high")
    drawn = [
        one
        for title, frame in (
            ("As measured", signs),
            ("Adjusted", adjusted),
        )
        for one in chart(
            title, frame, charts.dots, "name", "profile", "More alike by", _COLOURS, percent=True
        )
    ]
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
        *chart(
            "Tags per user",
            counts,
            charts.dots,
            "band",
            None,
            share,
            {},
            percent=True,
            source="Fig. 1a",
            size=size,
        ),
        *chart(
            "Tag popularity",
            ranks,
            charts.lines,
            "rank",
            None,
            ("Rank of the tag", share),
            {},
            log=True,
            source="Fig. 1b",
            size=size,
        ),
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
    for name in names:
        pairs, gaps, codings, breadth, locality = (
            labelled(study[frame].filter(attribute=name).drop("attribute"))
            for frame in ("attribute_pairs", "attribute_gaps", "attribute_codings", "breadth", "locality")
        )
        axes = f"Gap in {name}", _MEAN
        drawn = [
            *(
                one
                for (profile,), cells in pairs.partition_by("profile", as_dict=True).items()
                for one in chart(f"By pair, {profile}", cells, charts.heat, source="Table 1, fig. 2")
            ),
            *(
                chart("Same or different", gaps, charts.dots, "band", "profile", _MEAN, _COLOURS)
                if "same" in gaps["band"]
                else chart("By gap", gaps, charts.lines, "band", "profile", axes, _COLOURS)
            ),
            *chart(
                "The pair against the gap",
                codings,
                charts.dots,
                "coding",
                "profile",
                "Correlation with similarity",
                _COLOURS,
            ),
        ]
        if breadth.height:
            axis = f"Different tags among {breadth['sample'][0]:,} users"
            drawn += chart("Breadth", breadth, charts.dots, "level", None, axis, {})
        if locality.height:
            axis = f"Share {locality['condition'][0]}"
            drawn += chart(
                "How local friendships are", locality, charts.dots, "among", None, axis, {}, percent=True
            )
        tables = [
            *grid("Similarity by pair", pairs, ["first", "second"], ["profile"]),
            *grid("Similarity by gap", gaps, ["band"], ["profile"]),
        ]
        own = study["comparisons"].filter(topic="attributes", attribute=name)
        yield Section(f"Attribute: {name}", [], drawn, tables, list(details(own)))


def _ties(study: Study) -> Iterator[Section]:
    ties, trends = (
        labelled(study["ties"]),
        labelled(study["trends"].filter(pl.col("feature").is_in(_FIGURES))),
    )
    drawn = list(
        chart(
            "Friends and strangers", ties, charts.dots, "among", "profile", _MEAN, _COLOURS, source="Table 2"
        )
    )
    for (feature, among), points in trends.partition_by("feature", "among", as_dict=True).items():
        axes, title = (str(feature).capitalize(), _MEAN), f"{feature}, among {among}".capitalize()
        drawn += chart(
            title, points, charts.lines, "band", "profile", axes, _COLOURS, source=_FIGURES[str(feature)]
        )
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
    yield Section("Social ties", [text, *study.omitted("ties")], drawn, tables, _points(study, "ties"))


def _time(study: Study) -> Iterator[Section]:
    own, coverage, correlation = (
        labelled(study[name]) for name in ("self_similarity", "past_coverage", "past_correlation")
    )
    span = pl.format(
        "past {} window{}", "windows", pl.when(windows=1).then(pl.lit("")).otherwise(pl.lit("s"))
    )
    coverage, correlation = (frame.with_columns(windows=span) for frame in (coverage, correlation))
    axes = "Days before the window", "Similarity to oneself"
    drawn = [
        *chart("Self-similarity", own, charts.lines, "gap_days", "profile", axes, _COLOURS, source="Fig. 6"),
        *chart(
            "Coverage of the past",
            coverage,
            charts.dots,
            "windows",
            None,
            "Share also active then",
            {},
            percent=True,
            source="Table 3",
        ),
        *chart(
            "Correlation with the past",
            correlation,
            charts.dots,
            "windows",
            "profile",
            "Correlation of the two similarities",
            _COLOURS,
            source="Table 3",
        ),
    ]
    text = (
        "Section 4.3. The paper's day, week and month are 1, 7 and 30 windows here. Drift is adjusted for "
        "the trends that everyone followed."
    )
    tables = list(grid("Self-similarity by gap", own, ["gap_days"], ["profile"]))
    yield Section(
        "Time", [*[text] * bool(drawn), *study.omitted("time")], drawn, tables, _points(study, "time")
    )


def _individuality(study: Study) -> Iterator[Section]:
    trends, drawn = labelled(study["trends"].filter(feature="individuality")), list[Chart]()
    for (profile,), points in trends.partition_by("profile", as_dict=True).items():
        axes = "Product of individualities", _MEAN
        drawn += chart(
            f"Individuality, {profile}",
            points,
            charts.lines,
            "band",
            "profile",
            axes,
            _COLOURS,
            source="Fig. 7",
        )
    text = (
        "Section 4.4. Despite its name, individuality is high for mainstream taste. It comes from the same "
        "profiles as similarity does, so this rises by construction, and is no finding."
    )
    tables = list(listing("Similarity by band", trends.drop("feature", "among")))
    yield Section("Individuality", [text], drawn, tables)


def _points(study: Study, topic: str) -> list[str]:
    return list(details(study["comparisons"].filter(topic=topic)))


def _setup(study: Study) -> Iterator[Section]:
    setup = study.setup
    tuning = "one hold-out of a fifth" if setup.folds == 1 else f"{setup.folds}-fold cross-validation"
    facts = {
        "Follows": "Who are Like-minded: Mining User Interest Similarity in Online Social Networks",
        "Periods": setup.periods,
        "Profiles": ", ".join(map(profile_label, setup.profiles)),
        "Models": f"Up to {setup.pairs:,} pairs, split 70 to 30. Settings are chosen by {tuning}.",
        "Lists": f"Up to {setup.targets:,} targets, with {setup.candidates:,} candidates and their friends",
        "Intervals": "The jackknife, which leaves out users with all their pairs. Nothing is fitted again.",
        "Seed": str(setup.seed),
    }
    table = Table("Settings", [], [[Cell(name), Cell(text)] for name, text in facts.items()], 2)
    yield Section("How it was studied", tables=[table])
