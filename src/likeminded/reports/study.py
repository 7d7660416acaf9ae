"""The report of a study."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import polars as pl
from markupsafe import Markup

from likeminded.core.metrics import Estimate
from likeminded.evaluation.backtest import ESTIMATE, estimate
from likeminded.reports.charts import ACCENT, INK, PLAIN, SECOND, Dots, Lines, Series, heat
from likeminded.reports.page import Cell, Chart, Page, Section, Table, sections_of
from likeminded.studies.findings import (
    CLEAR,
    PAPER,
    PROFILE_LABELS,
    Found,
    Study,
    details,
    percent,
    ranked_signs,
)
from likeminded.studies.lists import NEIGHBOURS
from likeminded.studies.statistics import Topic, number, rounded

_MEAN = "Mean similarity"
_TILED_SIGNS = 3
_GAP_COLOURS = (INK, "#1ba3b8", "#c8376d")
_METRICS = {"auc": "AUC", "reduced_mae": "Reduced MAE"}
_METRIC_AXES = {"AUC": "AUC (0.5 is chance)", "Reduced MAE": "Share of the error removed"}
_PROFILES = Series("profile", {"PTP": ACCENT, "RTP": SECOND, "items": ACCENT})
_SPLITS = Series("split", {"by pair": PLAIN, "by user": ACCENT})
_STRATEGIES = {
    "PTP": ACCENT,
    "RTP": SECOND,
    "items": "#15784f",
    "demographics": "#8b5cc7",
    "friends": "#c8376d",
    "past": "#1ba3b8",
    "random": PLAIN,
    "popularity": INK,
}
_CODINGS = {"pair": "both users' values", "difference": "the gap alone", "sameness": "same or not"}
_SOURCES = {"model": ("table 4", "table 5"), "features": ("table 7", "table 8")}
_TREND_SOURCES = {
    "message count": "fig. 3",
    "messaging days": "fig. 3",
    "common friends": "fig. 4",
    "ratio of common friends": "fig. 4",
    "common groups": "fig. 5",
    "ratio of common groups": "fig. 5",
}


def study_page(study: Study, title: str) -> Page:
    """The report of `study`, with a section for each part of the paper."""
    parts = _overview, _tags, _attributes, _ties, _time, _individuality, _models, _lists, _setup
    subtitle = f"What makes {study.setup.active_users:,} active users alike in taste"
    return Page.from_result(study, title, subtitle, sections_of(study, *parts), dict(_tiles(study)))


def _tiles(study: Study) -> Iterator[tuple[str, Cell]]:
    """The strongest signs of being alike, and how well similarity can be predicted."""
    profile = study.setup.profiles[0]
    signs = ranked_signs(study).filter(pl.col("verdict").is_in(CLEAR), profile=profile)
    for row in signs.head(_TILED_SIGNS).to_dicts():
        more = "more" if row["adjusted"] > 0 else "less"
        yield (
            row["name"][0].upper() + row["name"][1:],
            Cell(percent(row["adjusted"]), f"{more} alike, adjusted"),
        )
    areas = study["models"].filter(profile=profile, split="user", metric="auc")
    for model, name in ("hybrid", "hybrid model"), ("default", "our default"):
        if model in areas["model"]:
            yield f"AUC, {name}", Cell.from_estimate(estimate(areas, model=model))


def _overview(study: Study) -> Iterator[Section]:
    signs = _labelled(ranked_signs(study)).with_columns(clear=pl.col("verdict").is_in(CLEAR))
    adjusted = signs.with_columns(value="adjusted", low="adjusted_low", high="adjusted_high")
    dots = Dots("name", "More alike by", _PROFILES, percent=True)
    drawn = [
        *_chart("Adjusted: the figure that decides", adjusted, dots, note="Hollow: not clear"),
        *_chart("As measured, before adjusting", signs, dots, note="Hollow: not clear once adjusted"),
    ]
    columns = ["Comparison", "Of", "Difference", "Adjusted", "Verdict"]
    rows = [_comparison_cells(row) for row in _labelled(study["comparisons"]).to_dicts()]
    table = Table("Every comparison", columns, rows, labels=2, folded=True)
    text = (
        "Pairs that have something in common, against pairs that do not, in the order of the summary. An "
        "amount, such as past similarity or a gap in age, is cut at its median. Whiskers are 95% intervals. "
        "Many things are compared at once, so it takes more than a whisker that misses zero to be clear."
    )
    yield Section("Overview", [text] * bool(drawn), drawn, [table])


def _comparison_cells(row: Found) -> list[Cell]:
    plain = Estimate(row["value"], row["low"], row["high"])
    adjusted = Estimate(row["adjusted"], row["adjusted_low"], row["adjusted_high"])
    return [
        Cell(row["name"], f"{row['subject']}, against {row['reference']}"),
        Cell(row["profile"] or "", row["measure"].replace("_", "-")),
        Cell(*plain.texts("+")),
        Cell("") if row["adjusted"] is None else Cell(*adjusted.texts("+")),
        Cell(row["verdict"], f"{row['users']:,} users"),
    ]


def _tags(study: Study) -> Iterator[Section]:
    counts, ranks, share = study["tags_per_user"], study["tag_popularity"], "Share of active users"
    size = f"{study.setup.active_users:,} users"
    by_rank = Lines("rank", ("Rank of the tag", share), log=True, percent=True)
    drawn = [
        *_chart("Tags per user", counts, Dots("band", share, percent=True), "fig. 1a", size),
        *_chart("Tag popularity", ranks, by_rank, "fig. 1b", size),
    ]
    tables = [*_grid("Tags per user", counts, ["band"]), *_grid("Tag popularity", ranks, ["rank"])]
    text = "The paper's section 3. A user holds the tags of the items that they viewed in the window."
    yield Section("Tags", [text, *study.omitted("tags")], drawn, tables)


def _attributes(study: Study) -> Iterator[Section]:
    text = (
        "The paper's section 4.1. A heat map shows up to eight values: the commonest, or bands of a number. "
        "Its figures are as measured, and coloured where the interval leaves out the average pair, as chance "
        "alone does for one cell in twenty. To see whether both users' values predict more than their gap "
        "does, half the users give the mean for each, and the other half test it."
    )
    names = study["attribute_gaps"]["attribute"].unique(maintain_order=True)
    yield Section("Attributes", [*[text] * bool(len(names)), *study.omitted("attributes")])
    yield from (_attribute(study, name) for name in names)


def _attribute(study: Study, name: str) -> Section:
    """The section on one attribute."""
    pairs, gaps, codings, breadth, locality = (
        _labelled(study[frame].filter(attribute=name))
        for frame in ("attribute_pairs", "attribute_gaps", "attribute_codings", "breadth", "locality")
    )
    drawn = list[Chart]()
    for (profile,), cells in pairs.partition_by("profile", as_dict=True).items():
        mean = _labelled(study["ties"]).filter(among="random pairs", profile=profile)["value"].sum()
        above = cells.filter(pl.lit(mean > 0)).with_columns(pl.col(ESTIMATE.keys()) / mean - 1)
        title, note = f"Who is alike, by {name} ({profile})", "% above or below the average pair"
        drawn += _chart(title, above, heat, "table 1 and fig. 2", note=note)
    if "same" in gaps["band"]:
        drawn += _chart(f"Same or different {name}", gaps, Dots("band", _MEAN, _PROFILES))
    else:
        lines = Lines("band", (f"Gap in {name}", _MEAN), _PROFILES)
        drawn += _chart(f"Similarity by gap in {name}", gaps, lines)
    dots = Dots("coding", "Correlation with similarity", _PROFILES)
    codings = codings.with_columns(pl.col("coding").replace(_CODINGS))
    drawn += _chart(f"Predicting similarity from {name}", codings, dots)
    if breadth.height:
        axis = f"Different tags among {breadth['sample'][0]:,} users"
        drawn += _chart(f"Breadth of taste, by {name}", breadth, Dots("level", axis, from_zero=True))
    if locality.height:
        dots, note = Dots("among", "Share of pairs", percent=True), f"Pairs {locality['condition'][0]}"
        drawn += _chart(f"Whether friends match in {name}", locality, dots, note=note)
    tables = [
        *_grid("Similarity by pair", pairs, ["first", "second"], ["profile"]),
        *_grid("Similarity by gap", gaps, ["band"], ["profile"]),
    ]
    own = study["comparisons"].filter(topic="attributes", attribute=name)
    return Section(f"Attribute: {name}", [], drawn, tables, list(details(own)))


def _ties(study: Study) -> Iterator[Section]:
    trends = _labelled(study["trends"].filter(pl.col("feature").is_in(_TREND_SOURCES)))
    dots = Dots("among", _MEAN, _PROFILES)
    ties = _labelled(study["ties"].filter(pl.col("among").n_unique() > 1))  # Not random pairs alone.
    drawn = list(_chart("Similarity by tie", ties, dots, "table 2"))
    for (feature, among), points in trends.partition_by("feature", "among", as_dict=True).items():
        lines = Lines("band", (str(feature).capitalize(), _MEAN), _PROFILES)
        drawn += _chart(
            f"Similarity by {feature}, among {among}", points, lines, _TREND_SOURCES[str(feature)]
        )
    correlations = _labelled(study["correlations"].filter(pl.col("feature").is_in(_TREND_SOURCES)))
    tables = [
        *_grid("Similarity by band", trends, ["feature", "among", "band"], ["profile"]),
        *_grid("Correlation with similarity", correlations, ["feature", "among"], ["profile"]),
    ]
    text = (
        "The paper's section 4.2. Followees count as friends. Linked pairs are friends or message partners, "
        "and messages are those of the span before the window. A ratio divides what two users share by the "
        "geometric mean of what each has."
    )
    yield _topic_section(study, "ties", "Social ties", text, drawn, tables)


def _time(study: Study) -> Iterator[Section]:
    own, spread = _labelled(study["self_similarity"]), _labelled(study["self_similarity_shares"])
    span = pl.format("past {} windows", "windows").replace("past 1 windows", "past 1 window")
    coverage = study["past_coverage"].with_columns(windows=span)
    correlation = _labelled(study["past_correlation"]).with_columns(windows=span)
    lines = Lines("gap_days", ("Days before the window", "Similarity to oneself"), _PROFILES)
    shares = Dots("windows", "Share also active then", percent=True)
    dots = Dots("windows", "Correlation of the two similarities", _PROFILES)
    drawn = [
        *_distributions(spread),
        *_chart("How taste drifts, on average", own, lines),
        *_chart("How many active users have a past", coverage, shares),
        *_chart("How well past similarity predicts today's", correlation, dots, "table 3"),
    ]
    text = (
        "The paper's section 4.3, whose day, week and month are 1, 7 and 30 windows here. Where taste "
        "drifts, the curves of older profiles lie lower. Each gap has only the users who were active then, "
        "so go by the sentence on drift: it follows the same users, and is adjusted for common trends."
    )
    tables = [
        *_grid("Mean similarity to oneself", own, ["gap_days"], ["profile"]),
        *_grid("Share of users by similarity to themselves", spread, ["gap_days", "at_least"], ["profile"]),
    ]
    yield _topic_section(study, "time", "Time", text, drawn, tables)


def _distributions(shares: pl.DataFrame) -> Iterator[Chart]:
    """For each profile, a curve for each gap: the share of users who are at least so like themselves."""
    axes = "Similarity to own earlier profile", "Share of users at or above it"
    for (profile,), points in shares.partition_by("profile", as_dict=True).items():
        gaps = pl.Series([f"{number(rounded(days))} days" for days in points["gap_days"]])
        gaps = gaps.replace("1 days", "1 day")
        series = Series("gap", dict(zip(gaps.unique(maintain_order=True), _GAP_COLOURS, strict=False)))
        title = f"Users and their past selves ({profile})"
        lines = Lines("at_least", axes, series, percent=True)
        yield from _chart(
            title, points.with_columns(gap=gaps), lines, "fig. 6", note="A curve for each time gap"
        )


def _individuality(study: Study) -> Iterator[Section]:
    trends, drawn = _labelled(study["trends"].filter(feature="individuality")), list[Chart]()
    for (profile,), points in trends.partition_by("profile", as_dict=True).items():
        lines = Lines("band", ("Product of individualities", _MEAN), _PROFILES)
        drawn += _chart(f"Similarity by individuality ({profile})", points, lines, "fig. 7")
    text = (
        "The paper's section 4.4. Despite its name, individuality is high for mainstream taste. It comes "
        "from the same profiles as similarity does, so this rises by construction, and is no finding."
    )
    correlations = _labelled(study["correlations"].filter(feature="individuality"))
    tables = [
        *_grid("Similarity by band", trends, ["profile", "band"]),
        *_grid("Correlation with similarity", correlations, ["profile"]),
    ]
    yield Section("Individuality", [text], drawn, tables)


def _models(study: Study) -> Iterator[Section]:
    models, kinds = (
        _labelled(study[name]).with_columns(pl.col("metric").replace(_METRICS), split="by " + pl.col("split"))
        for name in ("models", "feature_kinds")
    )
    profiles, hybrid = [PROFILE_LABELS[name] for name in study.setup.profiles], models.filter(model="hybrid")
    models = models.filter(pl.col("profile").is_in(profiles))
    drawn = list(_by_split("model", models, "model", profiles))
    for metric in _METRICS.values():
        points, title = hybrid.filter(metric=metric), f"{metric} by kind of profile"
        drawn += _chart(title, points, Dots("profile", _METRIC_AXES[metric], _SPLITS), "table 6")
    drawn += _by_split("kind of feature", kinds, "features", profiles)
    tables = [
        *_grid("Models", models, ["profile", "model"], ["metric", "split"]),
        *_grid("Profiles, with the hybrid model", hybrid, ["profile"], ["metric", "split"]),
        *_grid("Kinds of feature, with a pruned tree", kinds, ["profile", "features"], ["metric", "split"]),
    ]
    text = (
        "The paper's section 5. A model predicts a pair's similarity without the first user's window. AUC "
        "is for telling pairs above the mean from the rest, and reduced MAE is the share of the mean's "
        "error that goes. The paper splits by pair, which lets a model recognise the users that it was "
        "trained on. The split by user tests on targets whose window it never saw, and is the one to go by. "
        "Our default is the hybrid model with the taste of each user's circles added."
    )
    yield _topic_section(study, "models", "Predicting similarity", text, drawn, tables)


def _by_split(title: str, frame: pl.DataFrame, name: str, profiles: list[str]) -> Iterator[Chart]:
    """For each metric and profile, a chart with a row for each value of the column `name`."""
    for (metric, source), profile in product(zip(_METRICS.values(), _SOURCES[name], strict=True), profiles):
        points, heading = frame.filter(metric=metric, profile=profile), f"{metric} by {title} ({profile})"
        yield from _chart(heading, points, Dots(name, _METRIC_AXES[metric], _SPLITS), source)


def _lists(study: Study) -> Iterator[Section]:
    names = "accuracy_by_n", "accuracy_by_k", "diversification"
    by_n, by_k, variety = (_labelled(study[name], "strategy") for name in names)
    length, ways = "List length N", Series("strategy", _STRATEGIES)
    drawn = [
        *_chart(
            f"Accuracy by list length, with {NEIGHBOURS} neighbours",
            by_n,
            Lines("n", (length, "F-measure"), ways),
            "fig. 8",
        ),
        *_chart(
            "Accuracy by number of neighbours",
            by_k,
            Lines("k", ("Neighbours K", "F-measure"), ways),
            "fig. 9",
        ),
    ]
    for (count,), points in variety.partition_by("k", as_dict=True).items():
        lines = Lines("n", (length, "Diversification"), ways)
        drawn += _chart(f"How much lists differ, with {count} neighbours", points, lines, "table 9")
    tables = [
        *_grid("F-measure by N", by_n, ["n"], ["strategy"]),
        *_grid("F-measure by K", by_k, ["k"], ["strategy"]),
        *_grid("Diversification", variety, ["k", "n"], ["strategy"]),
    ]
    text = (
        "The paper's section 6. Each target's window is hidden, and their list holds the N items that most "
        "of K neighbours viewed in it. Neighbours come from a random pool with the target's friends added, "
        "over which popularity is counted too. Each line is a way to choose them. The sentences are of the "
        f"mean over N, at K = {NEIGHBOURS}. Where K varies, N is as many items as the target viewed."
    )
    yield _topic_section(study, "lists", "Recommending", text, drawn, tables)


def _setup(study: Study) -> Iterator[Section]:
    setup = study.setup
    tuning = "one hold-out of a fifth" if setup.folds == 1 else f"{setup.folds}-fold cross-validation"
    facts = {
        "The paper": PAPER,
        "Periods": setup.periods,
        "Profiles": ", ".join(PROFILE_LABELS[name] for name in setup.profiles),
        "Models": f"Up to {setup.pairs:,} pairs, split 70 to 30. Settings are chosen by {tuning}.",
        "Lists": f"Up to {setup.targets:,} targets, with {setup.candidates:,} candidates and their friends",
        "Intervals": "The jackknife, which leaves out users with all their pairs. Nothing is fitted again.",
        "Seed": str(setup.seed),
    }
    yield Section("How it was studied", tables=[Table.of_facts("Settings", facts)])


def _labelled(frame: pl.DataFrame, column: str = "profile") -> pl.DataFrame:
    """The frame with profiles named as in a sentence."""
    return frame.with_columns(pl.col(column).replace(PROFILE_LABELS)) if column in frame else frame


def _chart(
    title: str,
    frame: pl.DataFrame,
    draw: Callable[[pl.DataFrame], Markup],
    source: str = "",
    size: str = "",
    note: str = "",
) -> Iterator[Chart]:
    """A chart of the frame, or none if it is empty.

    `source` is its place in the paper. Unless given, `size` is that of the sample behind each mark. `note`
    says how to read it.
    """
    if frame.height:
        caption = " · ".join(filter(None, (note, source and f"The paper's {source}", size or _sizes(frame))))
        yield Chart(title, caption, draw(frame))


def _grid(title: str, frame: pl.DataFrame, down: list[str], across: Sequence[str] = ()) -> Iterator[Table]:
    """A folded table with a row for each value of the columns `down`, and a column for each of `across`.

    An empty frame gives none.
    """
    frame = frame.with_columns(heading=pl.concat_str(across, separator=", ") if across else pl.lit("Figure"))
    headings, rows = frame["heading"].unique(maintain_order=True), []
    for keys, part in frame.partition_by(down, as_dict=True).items():
        names = [Cell(f"{key:.4g}" if isinstance(key, float) else str(key)) for key in keys]
        cells = {
            head: Cell.from_estimate(Estimate(*figure))
            for head, *figure in part.select("heading", *ESTIMATE).rows()
        }
        rows.append([*names, *(cells.get(head, Cell("")) for head in headings), Cell(_sizes(part))])
    if rows:
        corner = [name.replace("_", " ").capitalize() for name in down]
        yield Table(title, [*corner, *headings, "Sample"], rows, labels=len(down), folded=True)


def _topic_section(
    study: Study, topic: Topic, title: str, text: str, drawn: list[Chart], tables: list[Table]
) -> Section:
    """A section with what was found on a topic, and what was left out. `text` explains any charts."""
    points = list(details(study["comparisons"].filter(topic=topic)))
    return Section(title, [*[text] * bool(drawn), *study.omitted(topic)], drawn, tables, points)


def _sizes(frame: pl.DataFrame) -> str:
    """The range of the samples behind a frame's figures, in words."""

    def extent(name: str) -> str:
        ends = dict.fromkeys(f"{end:,}" for end in frame[name].sort().gather([0, -1]))
        return f"{' to '.join(ends)} {name}"

    return extent("users") if frame["pairs"].has_nulls() else f"{extent('pairs')} of {extent('users')}"
