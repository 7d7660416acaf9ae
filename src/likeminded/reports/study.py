"""The report of a study."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import polars as pl
from markupsafe import Markup

from likeminded.core.metrics import Estimate
from likeminded.evaluation.backtest import ESTIMATE, estimate
from likeminded.reports.charts import ACCENT, PLAIN, SECOND, Dots, Lines, Series, heat
from likeminded.reports.page import Cell, Chart, Page, Section, Table, sections_of
from likeminded.studies.findings import PROFILE_LABELS, Found, Study, details
from likeminded.studies.lists import NEIGHBOURS
from likeminded.studies.statistics import Topic

_MEAN = "Mean similarity"
_METRICS = {"auc": "AUC", "reduced_mae": "Reduced MAE"}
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
    "popularity": "#1c2430",
}
_SOURCES = {"model": ("Table 4", "Table 5"), "features": ("Table 7", "Table 8")}
_TREND_SOURCES = {
    "message count": "Fig. 3",
    "messaging days": "Fig. 3",
    "common friends": "Fig. 4",
    "ratio of common friends": "Fig. 4",
    "common groups": "Fig. 5",
    "ratio of common groups": "Fig. 5",
}


def study_page(study: Study, title: str) -> Page:
    """The report of `study`, with a section for each part of the paper."""
    parts = _overview, _tags, _attributes, _ties, _time, _individuality, _models, _lists, _setup
    subtitle = f"What makes {study.setup.active_users:,} active users alike in taste"
    ties = study["ties"].filter(profile=study.setup.profiles[0])
    areas = study["models"].filter(profile=study.setup.profiles[0], split="user", metric="auc")
    tiles = {f"Cosine, {among}": Cell.from_estimate(estimate(ties, among=among)) for among in ties["among"]}
    for model in areas.filter(pl.col("model").is_in(["hybrid", "default"]))["model"]:
        tiles[f"AUC, {model} model"] = Cell.from_estimate(estimate(areas, model=model))
    return Page.from_result(study, title, subtitle, sections_of(study, *parts), tiles)


def _overview(study: Study) -> Iterator[Section]:
    comparisons = _labelled(study["comparisons"])
    signs = comparisons.filter(pl.col("adjusted").is_not_null(), measure="similarity")
    adjusted = signs.with_columns(value="adjusted", low="adjusted_low", high="adjusted_high")
    dots = Dots("name", "More alike by", _PROFILES, percent=True)
    drawn = [*_chart("As measured", signs, dots), *_chart("Adjusted", adjusted, dots)]
    columns = ["Comparison", "Of", "Difference", "Adjusted", "Verdict"]
    rows = [_comparison_cells(row) for row in comparisons.to_dicts()]
    table = Table("Every comparison", columns, rows, labels=2, folded=True)
    text = (
        "Pairs that have something in common, against pairs that do not. An amount is cut at its median, and "
        "a ratio at the median of those above zero. PTP weighs a tag by how often a user met it, and RTP "
        "also by how rare it is."
    )
    yield Section("Overview", [text] if drawn else [], drawn, [table])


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
    drawn = [
        *_chart("Tags per user", counts, Dots("band", share, percent=True), "Fig. 1a", size),
        *_chart(
            "Tag popularity", ranks, Lines("rank", ("Rank of the tag", share), log=True), "Fig. 1b", size
        ),
    ]
    tables = [*_grid("Tags per user", counts, ["band"]), *_grid("Tag popularity", ranks, ["rank"])]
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
    """The section on one attribute."""
    pairs, gaps, codings, breadth, locality = (
        _labelled(study[frame].filter(attribute=name))
        for frame in ("attribute_pairs", "attribute_gaps", "attribute_codings", "breadth", "locality")
    )
    drawn = list[Chart]()
    for (profile,), cells in pairs.partition_by("profile", as_dict=True).items():
        drawn += _chart(f"By pair, {profile}", cells, heat, "Table 1, fig. 2")
    if "same" in gaps["band"]:
        drawn += _chart("Same or different", gaps, Dots("band", _MEAN, _PROFILES))
    else:
        drawn += _chart("By gap", gaps, Lines("band", (f"Gap in {name}", _MEAN), _PROFILES))
    axis = "Correlation with similarity"
    drawn += _chart("The pair against the gap", codings, Dots("coding", axis, _PROFILES))
    if breadth.height:
        axis = f"Different tags among {breadth['sample'][0]:,} users"
        drawn += _chart("Breadth", breadth, Dots("level", axis))
    if locality.height:
        axis = f"Share {locality['condition'][0]}"
        drawn += _chart("How local friendships are", locality, Dots("among", axis, percent=True))
    tables = [
        *_grid("Similarity by pair", pairs, ["first", "second"], ["profile"]),
        *_grid("Similarity by gap", gaps, ["band"], ["profile"]),
    ]
    own = study["comparisons"].filter(topic="attributes", attribute=name)
    return Section(f"Attribute: {name}", [], drawn, tables, list(details(own)))


def _ties(study: Study) -> Iterator[Section]:
    trends = _labelled(study["trends"].filter(pl.col("feature").is_in(_TREND_SOURCES)))
    dots = Dots("among", _MEAN, _PROFILES)
    drawn = list(_chart("Friends and strangers", _labelled(study["ties"]), dots, "Table 2"))
    for (feature, among), points in trends.partition_by("feature", "among", as_dict=True).items():
        lines = Lines("band", (str(feature).capitalize(), _MEAN), _PROFILES)
        drawn += _chart(f"{feature}, among {among}".capitalize(), points, lines, _TREND_SOURCES[str(feature)])
    correlations = _labelled(study["correlations"])
    tables = [
        *_grid("Similarity by band", trends, ["feature", "among", "band"], ["profile"]),
        *_grid("Correlation with similarity", correlations, ["feature", "among"], ["profile"]),
    ]
    text = (
        "Section 4.2. Followees count as friends. Linked pairs are friends or message partners, and messages "
        "are those of the span before the window. A ratio divides what two users share by the geometric mean "
        "of what each has."
    )
    yield _topic_section(study, "ties", "Social ties", text, drawn, tables)


def _time(study: Study) -> Iterator[Section]:
    own = _labelled(study["self_similarity"])
    span = pl.format("past {} windows", "windows").replace("past 1 windows", "past 1 window")
    coverage = study["past_coverage"].with_columns(windows=span)
    correlation = _labelled(study["past_correlation"]).with_columns(windows=span)
    lines = Lines("gap_days", ("Days before the window", "Similarity to oneself"), _PROFILES)
    shares = Dots("windows", "Share also active then", percent=True)
    dots = Dots("windows", "Correlation of the two similarities", _PROFILES)
    drawn = [
        *_chart("Self-similarity", own, lines, "Fig. 6"),
        *_chart("Coverage of the past", coverage, shares, "Table 3"),
        *_chart("Correlation with the past", correlation, dots, "Table 3"),
    ]
    text = (
        "Section 4.3. The paper's day, week and month are 1, 7 and 30 windows here. Drift is adjusted for "
        "the trends that everyone followed."
    )
    tables = list(_grid("Self-similarity by gap", own, ["gap_days"], ["profile"]))
    yield _topic_section(study, "time", "Time", text, drawn, tables)


def _individuality(study: Study) -> Iterator[Section]:
    trends, drawn = _labelled(study["trends"].filter(feature="individuality")), list[Chart]()
    for (profile,), points in trends.partition_by("profile", as_dict=True).items():
        lines = Lines("band", ("Product of individualities", _MEAN), _PROFILES)
        drawn += _chart(f"Individuality, {profile}", points, lines, "Fig. 7")
    text = (
        "Section 4.4. Despite its name, individuality is high for mainstream taste. It comes from the same "
        "profiles as similarity does, so this rises by construction, and is no finding."
    )
    tables = list(_grid("Similarity by band", trends, ["profile", "band"]))
    yield Section("Individuality", [text], drawn, tables)


def _models(study: Study) -> Iterator[Section]:
    models, kinds = (
        _labelled(study[name]).with_columns(pl.col("metric").replace(_METRICS), split="by " + pl.col("split"))
        for name in ("models", "feature_kinds")
    )
    profiles, hybrid = [PROFILE_LABELS[name] for name in study.setup.profiles], models.filter(model="hybrid")
    models = models.filter(pl.col("profile").is_in(profiles))
    drawn = list(_by_split("Models", models, "model", profiles))
    for metric in _METRICS.values():
        points, title = hybrid.filter(metric=metric), f"Profiles: {metric}"
        drawn += _chart(title, points, Dots("profile", metric, _SPLITS), "Table 6")
    drawn += _by_split("Features", kinds, "features", profiles)
    tables = [
        *_grid("Models", models, ["profile", "model"], ["metric", "split"]),
        *_grid("Profiles, with the hybrid model", hybrid, ["profile"], ["metric", "split"]),
        *_grid("Kinds of feature, with a pruned tree", kinds, ["profile", "features"], ["metric", "split"]),
    ]
    text = (
        "Section 5. A model predicts a pair's similarity without the first user's window. AUC is for telling "
        "pairs above the mean from the rest, and reduced MAE is the share of the mean's error that goes. The "
        "paper splits by pair, which lets a model recognise the users that it was trained on. The split by "
        "user tests on targets whose window it never saw, and is the one to go by. Our default is the hybrid "
        "model with the taste of each user's circles added."
    )
    yield _topic_section(study, "models", "Predicting similarity", text, drawn, tables)


def _by_split(title: str, frame: pl.DataFrame, name: str, profiles: list[str]) -> Iterator[Chart]:
    """For each metric and profile, a chart with a row for each value of the column `name`."""
    for (metric, source), profile in product(zip(_METRICS.values(), _SOURCES[name], strict=True), profiles):
        points, heading = frame.filter(metric=metric, profile=profile), f"{title}: {metric}, {profile}"
        yield from _chart(heading, points, Dots(name, metric, _SPLITS), source)


def _lists(study: Study) -> Iterator[Section]:
    names = "accuracy_by_n", "accuracy_by_k", "diversification"
    by_n, by_k, variety = (_labelled(study[name], "strategy") for name in names)
    length, ways = "List length N", Series("strategy", _STRATEGIES)
    drawn = [
        *_chart(f"Accuracy, K = {NEIGHBOURS}", by_n, Lines("n", (length, "F-measure"), ways), "Fig. 8"),
        *_chart("Accuracy, N as viewed", by_k, Lines("k", ("Neighbours K", "F-measure"), ways), "Fig. 9"),
    ]
    for (count,), points in variety.partition_by("k", as_dict=True).items():
        lines = Lines("n", (length, "Diversification"), ways)
        drawn += _chart(f"Variety, K = {count}", points, lines, "Table 9")
    tables = [
        *_grid("F-measure by N", by_n, ["n"], ["strategy"]),
        *_grid("F-measure by K", by_k, ["k"], ["strategy"]),
        *_grid("Diversification", variety, ["k", "n"], ["strategy"]),
    ]
    text = (
        "Section 6. Each target's window is hidden, and their list holds the N items that most of K "
        "neighbours viewed in it. Neighbours come from a random pool with the target's friends added, over "
        f"which popularity is counted too. The sentences are of the mean over N, at K = {NEIGHBOURS}."
    )
    yield _topic_section(study, "lists", "Recommending", text, drawn, tables)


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
    yield Section("How it was studied", tables=[Table.of_facts("Settings", facts)])


def _labelled(frame: pl.DataFrame, column: str = "profile") -> pl.DataFrame:
    """The frame with profiles named as in a sentence."""
    return frame.with_columns(pl.col(column).replace(PROFILE_LABELS)) if column in frame else frame


def _chart(
    title: str, frame: pl.DataFrame, draw: Callable[[pl.DataFrame], Markup], source: str = "", size: str = ""
) -> Iterator[Chart]:
    """A chart of the frame, or none if it is empty.

    `source` is its place in the paper. Unless given, `size` is that of the sample behind each mark.
    """
    if frame.height:
        caption = " · ".join(filter(None, (source, size or _sizes(frame))))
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
