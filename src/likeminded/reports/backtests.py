"""The report of a backtest of lists."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from likeminded.evaluation.backtest import label
from likeminded.evaluation.verdicts import OURS, Contest, Evaluation, groups
from likeminded.reports import charts
from likeminded.reports.page import Cell, Chart, Page, Section, Table, sections_of
from likeminded.reports.scores import (
    AUC_AXIS,
    COLOURS,
    bar_chart,
    dot_chart,
    metric_columns,
    score_table,
)

_LIST_METRICS = {
    "hits": "Hits",
    "dislikes": "Dislikes",
    "net_hits": "Hits less dislikes",
    "ndcg": "NDCG",
    "precision": "Precision",
    "recall": "Recall",
    "f_measure": "F-measure",
    "coverage": "Coverage",
    "diversification": "Diversification",
}
_PAIR_METRICS = {"auc": "AUC", "brier": "Brier score", "bias": "Predicted minus observed"}
_VERDICTS = {"better": f"{OURS} wins", "worse": f"{OURS} loses", "unclear": "Too close"}
_GROUPINGS = {"basis": "By kind of user", "situation": "By situation", "friends": "By number of friends"}
_GROUP_TEXTS = {
    "basis": "Users are grouped by the most that was known of them. Each group has its own strongest rival.",
    "situation": "Each is a test of its own, with other lists than those above.",
    "friends": "Friends and followees, as the fit knew them.",
}
_SITUATIONS = {
    "new_items": "For new items, lists chose among the {new_items:,} items that nobody had touched yet, for "
    "the users who went on to one. ALS and EASE cannot rank such items.",
    "next_item": "For the next item of a visit, each method was told what the user had just done, and only "
    "what they took next is a hit.",
}
_METHODS = {
    "paper": "Our version of the published method that likeminded set out from. It is no rival.",
    "als": "Matrix factorisation, by the library implicit.",
    "ease": "A regression of each item on all others.",
    "popularity": "Items by how many users ever took them up.",
    "trending": "The same, in the {trend_span} before the cut.",
    "friends": "Items by how many of the user's friends and followees have them, then by popularity.",
    "reminders": "What the user looked at without reaching the goal, the latest first.",
    "sequence": "What most often came soon after the user's last three items, within a visit.",
    "tags": "New items by how well their tags match the user's history.",
    "newest": "New items by how near to the cut they were published.",
    "random": "New items in a random order.",
}


def lists_page(result: Evaluation, title: str) -> Page:
    """The report of `evaluate`. Of the groups, only those that are no clear win are at its top."""
    setup, best = result.setup, result.contest()
    lead = Cell(best.change.capitalize(), f"{best.lead.texts('+')[1]} hits", best.verdict)
    rivals, unbeaten = len(result.rivals()), result.unbeaten
    tiles = {
        f"Hits in {setup.k}, {OURS}": Cell.from_estimate(best.ours),
        f"Hits in {setup.k}, {label(best.rival)}": Cell.from_estimate(best.theirs),
        "Difference": lead,
        "Rivals clearly beaten": Cell(
            f"{rivals - len(unbeaten)} of {rivals}",
            "not " + ", ".join(map(label, unbeaten)) if unbeaten else "",
        ),
    }
    test = "held out" if setup.cut is None else f"after a time cut on {setup.cut[:10]}"
    subtitle = f"Lists of {setup.k} items for {setup.test_users:,} test users, {test}"
    sections = sections_of(result, _overall, _by_group, _contributions, _pairs, _lists_setup)
    of_groups = result.group_findings()
    findings = [line for line in result.findings if of_groups.get(line) != "better"]
    return replace(Page.from_result(result, title, subtitle, sections, tiles), findings=findings)


def _overall(result: Evaluation) -> Iterator[Section]:
    hits, users = f"Hits in a list of {result.setup.k}", f"{result.setup.test_users:,} users"
    scores, leads = (_best_first(result, one.filter(by="all")) for one in (result.scores, result.leads))
    drawn = [bar_chart("Hits", f"{users}. More is better.", scores, "hits", hits)]
    if result.setup.hidden_dislikes:
        axis = f"Dislikes in a list of {result.setup.k}"
        drawn.append(bar_chart("Dislikes shown", "Fewer is better.", scores, "dislikes", axis))
    caption = "The share of a list that another user's lacks"
    drawn.append(bar_chart("Variety", caption, scores, "diversification", "Diversification", top=1))
    contests = map(result.contest, result.rivals())
    rows = [[Cell(label(one.rival)), *_contest_cells(one, f"{one.change} hits")] for one in contests]
    verdicts = Table(f"{OURS} against each rival", ["Rival", "Verdict", "Hits"], rows)
    tables = [
        score_table("Every metric", metric_columns(scores, _metrics(scores)), folded=True),
        score_table("The lead in every metric", metric_columns(leads, _metrics(leads), "+"), folded=True),
    ]
    text = (
        "A verdict counts hits near the top of a list for more (NDCG). It is a win only if the whole "
        "interval of the lead is above zero. Under each pair of figures is the interval of their difference."
    )
    paper = "The charts also show our reconstruction of the paper that likeminded set out from."
    yield Section("All test users", [text, paper], drawn, tables, verdicts=verdicts)


def _by_group(result: Evaluation) -> Iterator[Section]:
    for by, title in _GROUPINGS.items():
        scores, drawn, rows, texts = result.scores.filter(by=by), [], [], [_GROUP_TEXTS[by]]
        top = 0 if by == "situation" else scores.filter(metric="hits").select(pl.max("high")).item()
        for group, users in groups(scores, by):
            name, contest = result.group_label(by, group).capitalize(), result.contest(None, by, group)
            cells = _contest_cells(contest, f"against {label(contest.rival)}")
            rows.append([Cell(name, f"{users:,} users"), *cells])
            own = _best_first(result, scores.filter(group=group))
            if by != "friends":
                axis = f"Hits in a list of {result.setup.k}"
                drawn.append(bar_chart(name, f"{users:,} users", own, "hits", axis, top))
            if by == "situation":
                texts.append(_SITUATIONS[group].format(**vars(result.setup)))
        if rows:
            verdicts = Table(f"{OURS} against the strongest rival", ["Group", "Verdict", "Hits"], rows)
            tables = [
                _grouped_table(result, f"Every metric, {title.lower()}", scores, by),
                _grouped_table(result, f"The lead in every metric, {title.lower()}", result.leads, by, "+"),
            ]
            yield Section(title, texts, drawn, tables, verdicts=verdicts)


def _contributions(result: Evaluation) -> Iterator[Section]:
    title, gains, drawn = "What each table contributes", result.contributions, []
    if gains.is_empty():
        return
    for (by, group, users), rows in gains.partition_by("by", "group", "users", as_dict=True).items():
        if by != "friends":
            name = result.group_label(by, group).capitalize()
            drawn.append(dot_chart(name, f"{users:,} users", rows, "hits", "Hits gained in a list"))
    text = (
        f"How many more hits {OURS} has than when it is fitted without one table. Two tables that say the "
        "same can each show nothing. The intervals cover the choice of test users, but not the luck of a fit."
    )
    columns = metric_columns(gains.filter(by="all"), _metrics(gains), "+")
    table = score_table("Each table's gain in every metric", columns, "Table", folded=True)
    yield Section(title, [text], drawn, [table])


def _pairs(result: Evaluation) -> Iterator[Section]:
    if result.pairs.is_empty():
        return
    size = "{pairs:,} pairs of {users:,} hidden users".format(**result.pairs.row(0, named=True))
    drawn = [bar_chart("Telling pairs apart", size, result.pairs, "auc", AUC_AXIS, top=1)]
    if (bins := result.calibration).height:
        points = bins.with_columns(series=pl.Series(map(label, bins["method"])), x="predicted")
        svg = charts.curves(points, ("Predicted probability", "Observed share"), COLOURS)
        drawn.append(Chart("Calibration", "By tenth of the pairs. The dashed line is ideal.", svg))
    text = (
        "Can it tell who shares the taste of a user who has done nothing lately? Some active users' recent "
        "events were hidden, and each was paired with random others. The model gives the chance that a pair "
        "is more alike than the average pair, and the hidden events say whether it is."
    )
    table = score_table("The pair model's figures", metric_columns(result.pairs, _PAIR_METRICS), folded=True)
    yield Section("Who is like whom", [text], drawn, [table])


def _lists_setup(result: Evaluation) -> Iterator[Section]:
    setup = result.setup
    facts = {
        OURS: f"Its default method, with the {setup.profile} profile and seed {setup.seed}",
        "Periods": setup.periods,
        "Known": f"{setup.known_events:,} events, and a catalogue of {setup.catalogue:,} items in them",
        "Hidden": f"{setup.hidden_items:,} possible hits and {setup.hidden_dislikes:,} dislikes",
        "Other tables": ", ".join(setup.side_tables) or "none",
    }
    methods = {name: text.format(**vars(setup)) for name, text in _METHODS.items()}
    for name, fitted in setup.standard_models.items():
        settings = ", ".join(f"{key.replace('_', ' ')} {value:g}" for key, value in fitted.settings.items())
        chosen = f"Tuned on {fitted.tuning_users:,} users" if fitted.tuning_users else "Not tuned"
        methods[name] += f" {chosen}: {settings}."
    methods |= dict.fromkeys(setup.compared, "The lists that you gave.")
    tested = {label(name): text for name, text in methods.items() if name in result.scores["method"]}
    texts = [
        "Every method sees the same rows and leaves out what a user has seen. Rivals were tuned in an "
        "earlier backtest, within the known events.",
        "A backtest rewards guessing what users found anyway, with whatever you showed them then. Only a "
        "live experiment can say what they would do if shown the lists.",
    ]
    tables = [Table.of_facts("Methods", tested), Table.of_facts("Settings", facts)]
    yield Section("How it was tested", texts, tables=tables)


def _contest_cells(contest: Contest, detail: str) -> tuple[Cell, Cell]:
    """The verdict, and both sides' hits."""
    hits = f"{contest.ours.texts()[0]} vs {contest.theirs.texts()[0]}"
    reason = contest.reason and f", counting {contest.reason}"
    verdict = Cell(_VERDICTS[contest.verdict], detail + reason, contest.verdict)
    return verdict, Cell(hits, contest.lead.texts("+")[1])


def _best_first(result: Evaluation, frame: pl.DataFrame) -> pl.DataFrame:
    """One group's rows, from the method with the most hits down."""
    hits = result.scores.filter(by=frame["by"][0], group=frame["group"][0], metric="hits")
    places = pl.col("method").replace_strict(hits["method"], hits["value"])
    return frame.sort(places, descending=True, maintain_order=True)


def _metrics(frame: pl.DataFrame) -> Mapping[str, str]:
    """The headings of the metrics that a frame has."""
    return {metric: heading for metric, heading in _LIST_METRICS.items() if metric in frame["metric"]}


def _grouped_table(result: Evaluation, title: str, frame: pl.DataFrame, by: str, sign: str = "") -> Table:
    """Every metric of lists, with a row for each group of users and each method."""
    rows, metrics = [], _metrics(frame)
    for group, users in groups(frame, by):
        first, *others = score_table(
            title, metric_columns(frame.filter(by=by, group=group), metrics, sign)
        ).rows
        rows.append([Cell(result.group_label(by, group).capitalize(), f"{users:,} users"), *first])
        rows += [[Cell(""), *row] for row in others]
    return Table(title, ["Group", "Method", *metrics.values()], rows, labels=2, folded=True)
