"""The report of a study."""

from collections.abc import Callable, Iterator
from itertools import product

import polars as pl
from markupsafe import Markup

from likeminded.core.metrics import Estimate
from likeminded.reports.charts import ACCENT, PLAIN, SECOND, Dots, Lines, Series, heat
from likeminded.reports.page import Cell, Chart, Page, Section, Table, Tile, sections_of
from likeminded.studies.findings import PROFILE_LABELS, Study, details
from likeminded.studies.lists import NEIGHBOURS
from likeminded.studies.statistics import Topic

# SECTION: A study's frames as parts of a page. An empty frame gives no chart and no table.


_FIGURE = ("users", "pairs", "value", "low", "high")


def labelled(frame: pl.DataFrame, column: str = "profile") -> pl.DataFrame:
    """With profiles named as in a sentence."""
    return frame.with_columns(pl.col(column).replace(PROFILE_LABELS)) if column in frame else frame


def chart(
    title: str, frame: pl.DataFrame, draw: Callable[[pl.DataFrame], Markup], source: str = "", size: str = ""
) -> Iterator[Chart]:
    """`source` is its place in the paper. Unless given, `size` is that of the sample behind each mark."""
    if frame.height:
        caption = " · ".join(filter(None, (source, size or _sizes(frame))))
        yield Chart(title, caption, draw(frame))


def grid(title: str, frame: pl.DataFrame, down: list[str], across: list[str]) -> Iterator[Table]:
    """A folded table with a row for each value of the columns `down`, and a column for each of `across`."""
    if frame.is_empty():
        return
    heads = frame.select(across).unique(maintain_order=True).rows()
    rows = []
    for keys, part in frame.partition_by(down, as_dict=True).items():
        found = (
            {key: _cell(one) for key, one in part.partition_by(across, as_dict=True).items()}
            if across
            else {(): _cell(part)}
        )
        rows.append(
            [
                *(Cell(_text(key)) for key in keys),
                *(found.get(head, Cell("")) for head in heads or [()]),
                Cell(_sizes(part)),
            ]
        )
    names = [", ".join(head) for head in heads] if across else ["Figure"]
    yield Table(
        title,
        [*(name.replace("_", " ").capitalize() for name in down), *names, "Sample"],
        rows,
        len(down),
        True,
    )


def listing(title: str, frame: pl.DataFrame) -> Iterator[Table]:
    return grid(title, frame, [name for name in frame.columns if name not in _FIGURE], [])


def topic_section(
    study: Study, topic: Topic, title: str, text: str, drawn: list[Chart], tables: list[Table]
) -> Section:
    """With what was found on the topic, and what was left out. `text` explains the charts, if any."""
    points = list(details(study["comparisons"].filter(topic=topic)))
    return Section(title, [*[text] * bool(drawn), *study.omitted(topic)], drawn, tables, points)


def _cell(row: pl.DataFrame) -> Cell:
    return Cell.of(Estimate(*row.select("value", "low", "high").row()))


def _text(key: object) -> str:
    return f"{key:.4g}" if isinstance(key, float) else str(key)


def _sizes(frame: pl.DataFrame) -> str:
    def extent(name: str) -> str:
        return (
            " to ".join(dict.fromkeys(f"{end:,}" for end in frame[name].sort().gather([0, -1]))) + f" {name}"
        )

    return extent("users") if frame["pairs"].has_nulls() else f"{extent('pairs')} of {extent('users')}"


# SECTION: The part of a study's report that is about models and lists.


_SPLITS = Series("split", {"by pair": PLAIN, "by user": ACCENT})
_METRICS = {"auc": "AUC", "reduced_mae": "Reduced MAE"}
_SOURCES = {"model": ("Table 4", "Table 5"), "features": ("Table 7", "Table 8")}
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


def model_section(study: Study) -> Iterator[Section]:
    models, kinds = (
        labelled(study[name]).with_columns(pl.col("metric").replace(_METRICS), split="by " + pl.col("split"))
        for name in ("models", "feature_kinds")
    )
    profiles, hybrid = [PROFILE_LABELS[name] for name in study.setup.profiles], models.filter(model="hybrid")
    models = models.filter(pl.col("profile").is_in(profiles))
    drawn = list(_by_split("Models", models, "model", profiles))
    for metric in _METRICS.values():
        points, title = hybrid.filter(metric=metric), f"Profiles: {metric}"
        drawn += chart(title, points, Dots("profile", metric, _SPLITS), "Table 6")
    drawn += _by_split("Features", kinds, "features", profiles)
    tables = [
        *grid("Models", models, ["profile", "model"], ["metric", "split"]),
        *grid("Profiles, with the hybrid model", hybrid, ["profile"], ["metric", "split"]),
        *grid("Kinds of feature, with a pruned tree", kinds, ["profile", "features"], ["metric", "split"]),
    ]
    text = (
        "Section 5. A model predicts a pair's similarity without the first user's window. AUC is for telling "
        "pairs above the mean from the rest, and reduced MAE is the share of the mean's error that goes. The "
        "paper splits by pair, which lets a model recognise the users that it was trained on. The split by "
        "user tests on targets whose window it never saw, and is the one to go by. Our default is the hybrid "
        "model with the taste of each user's circles added."
    )
    yield topic_section(study, "models", "Predicting similarity", text, drawn, tables)


def _by_split(title: str, frame: pl.DataFrame, name: str, profiles: list[str]) -> Iterator[Chart]:
    for (metric, source), profile in product(zip(_METRICS.values(), _SOURCES[name], strict=True), profiles):
        points, heading = frame.filter(metric=metric, profile=profile), f"{title}: {metric}, {profile}"
        yield from chart(heading, points, Dots(name, metric, _SPLITS), source)


def list_section(study: Study) -> Iterator[Section]:
    by_n, by_k, variety = (
        labelled(study[name], "strategy") for name in ("accuracy_by_n", "accuracy_by_k", "diversification")
    )
    length, ways = "List length N", Series("strategy", _STRATEGIES)
    drawn = [
        *chart(f"Accuracy, K = {NEIGHBOURS}", by_n, Lines("n", (length, "F-measure"), ways), "Fig. 8"),
        *chart("Accuracy, N as viewed", by_k, Lines("k", ("Neighbours K", "F-measure"), ways), "Fig. 9"),
    ]
    for (count,), points in variety.partition_by("k", as_dict=True).items():
        lines = Lines("n", (length, "Diversification"), ways)
        drawn += chart(f"Variety, K = {count}", points, lines, "Table 9")
    tables = [
        *grid("F-measure by N", by_n, ["n"], ["strategy"]),
        *grid("F-measure by K", by_k, ["k"], ["strategy"]),
        *grid("Diversification", variety, ["k", "n"], ["strategy"]),
    ]
    text = (
        "Section 6. Each target's window is hidden, and their list holds the N items that most of K "
        "neighbours viewed in it. Neighbours come from a random pool with the target's friends added, over "
        f"which popularity is counted too. The sentences are of the mean over N, at K = {NEIGHBOURS}."
    )
    yield topic_section(study, "lists", "Recommending", text, drawn, tables)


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
