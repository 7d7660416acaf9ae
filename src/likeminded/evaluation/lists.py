"""The backtest of recommended lists: hide part of the data, fit on the rest, and see who finds it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from likeminded.base_model import thread_count
from likeminded.core.arrays import Bool, Sparse, row_sizes, sum_cells
from likeminded.core.errors import one_of, seed_number, whole_number
from likeminded.core.metrics import SMALLEST_CELL
from likeminded.core.progress import track
from likeminded.core.threads import using
from likeminded.data.dataset import Dataset
from likeminded.data.evidence import CodedTable, Evidence
from likeminded.data.feedback import Feedback
from likeminded.data.periods import Instant, Periods, Span, instant, instant_text, span_text
from likeminded.data.user_matrices import Basis
from likeminded.data.vocabulary import Vocabulary
from likeminded.evaluation.backtest import (
    DEFAULT,
    MOST_K,
    Backtest,
    Keys,
    as_frame,
    check_dataset,
    leads,
    run,
)
from likeminded.evaluation.compared import Compared, Lists, check_names
from likeminded.evaluation.pairs import PairTest, pair_frames
from likeminded.evaluation.rivals import Rivals
from likeminded.evaluation.split import draw_split, save_split
from likeminded.evaluation.tasks import ListTask, new_items_task, next_item_task
from likeminded.evaluation.verdicts import Evaluation, Setup
from likeminded.model import METHODS, LikeMinded
from likeminded.similarity.profiles import PROFILES, possible_profile
from likeminded.storage.addresses import as_path

_SOCIAL_TABLES = ("friends", "follows", "messages", "groups")
_FRIEND_BANDS = {"0": 0, "1-2": 1, "3-9": 3, "10-29": 10, "30+": 30}
_GROUP_COLUMNS = {"by": str, "group": str, "users": int}


def evaluate(
    data: Dataset,
    *,
    k: int = 10,
    quick: bool = False,
    compare: Mapping[str, Lists] | None = None,
    write_split: str | os.PathLike[str] | None = None,
    goal: str | Iterable[str] | None = None,
    profile: str = "ptp",
    as_of: Instant | None = None,
    window: Span | None = None,
    past: Span | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Evaluation:
    """Backtest likeminded's lists against ALS, EASE, simple baselines, and any lists of your own.

    The test is a time cut where events are dated, and held-out users otherwise.

    Args:
        data: The tables, from `Dataset.read(folder)` or `Dataset(events=frame)`.
        k: The length of each list, at most 1,000.
        quick: Skip what each table contributes, which takes one more fit for each. No other figure changes.
        compare: By name, other systems' lists for this split: frames or files with `user_id`, `item_id`, and
            `rank` or `score`.
        write_split: A new or empty folder, for the known data and the users that such lists are to be for.
        goal: The types of event that lists should lead to, as for `LikeMinded`. Only those are right answers.
        profile: How a user's tags are weighted, as for `LikeMinded`.
        as_of: Ignore everything from this time on. The test's cut comes before it.
        window: The span that counts as recent, as for `LikeMinded`.
        past: The span before the window, as for `LikeMinded`.
        seed: It picks the test users, and seeds every fit.
        threads: By default, all cores. The result never depends on it.

    Returns:
        A result that prints as its findings, with a `verdict`, `require_win()`, and the frames `scores`,
        `leads`, `contributions`, `pairs` and `calibration`. `save_report` makes a page of it.

    Example:
        >>> result = lm.evaluate(lm.synthesize(100), quick=True)
        >>> result.scores.filter(by="all", metric="ndcg")["method"].to_list()
        ['best', 'paper', 'popularity', 'trending', 'friends', 'als', 'ease']
    """
    check_dataset("evaluate", data)
    k, profile = whole_number("k", k, 1, MOST_K), one_of("profile", profile, PROFILES)
    seed, threads, compare = seed_number(seed), thread_count(threads), check_names(compare)
    rng = np.random.default_rng(seed)
    backtest = draw_split(data, Periods.parse(as_of, window, past), Feedback.parse(goal), rng)
    evidence, main = backtest.fold.whole, ListTask.at_cut(backtest.fold, backtest.all_users, k)
    if write_split is not None:
        save_split(backtest, as_path(write_split))
    compared = {name: Compared.read(name, lists, backtest, main) for name, lists in compare.items()}
    pair_test = PairTest.draw(evidence, backtest.fold.whole_periods, profile, rng)
    with using(threads):
        rivals = Rivals.fit(backtest, k, seed, rng)
    found = {
        "new_items": new_items_task(backtest, main, rng),
        "next_item": next_item_task(backtest, main, rng),
    }
    situations = {name: task for name, task in found.items() if task}
    setup = _setup(backtest, main, situations, rivals, compared, seed, profile)
    theirs = {"all": rivals.lists(main, {name: one.ranks for name, one in compared.items()})}
    for name, task in situations.items():
        theirs[name] = rivals.new_item_lists(task, rng) if task.only_catalogue else rivals.lists(task, {})
    del rivals  # EASE's weights can take 400 MB.

    def fit(test: Backtest, method: str, without: Sequence[str] = ()) -> LikeMinded:
        goals = None if method == "paper" else evidence.feedback.goals
        model = LikeMinded(
            method=method, goal=goals, profile=profile, seed=seed, threads=threads, **_arguments(test)
        )
        return test.fit(model, without)

    def answers(method: str) -> dict[str, Sparse]:
        """The ranks in each task. Each model is dropped once it has answered."""
        model = fit(backtest, method)
        return {name: _ranks(model, task, evidence) for name, task in ({"all": main} | situations).items()}

    ours = {method: answers(method) for method in track("Testing each method's lists", METHODS)}
    lists = {name: {method: ours[method][name] for method in ours} | theirs[name] for name in theirs}
    chances = {}
    if pair_test:
        inactive = Backtest.prepare(pair_test.fold, data)
        for method in track("Testing each pair model", METHODS):
            chances[method] = fit(inactive, method).score(pair_test.pairs)["probability"].to_numpy()
    ablations = {DEFAULT: ours[DEFAULT]["all"]}
    for table in () if quick else track("Leaving out each table", setup.side_tables):
        ablations[table] = _ranks(fit(backtest, DEFAULT, [table]), main, evidence)

    user_groups = _user_groups(backtest, main)
    scores, gains = run(lists["all"], user_groups, main.score), leads(run(ablations, user_groups, main.score))
    for name, task in situations.items():
        scores |= run(lists[name], {("situation", name, len(task.users)): slice(None)}, task.score)
    pairs, calibration = pair_frames(pair_test, chances)
    return Evaluation(
        setup=setup,
        scores=as_frame(scores, **_GROUP_COLUMNS, method=str, metric=str),
        leads=as_frame(leads(scores), **_GROUP_COLUMNS, method=str, metric=str),
        contributions=as_frame(gains, **_GROUP_COLUMNS, table=str, metric=str),
        pairs=pairs,
        calibration=calibration,
    )


def _ranks(model: LikeMinded, task: ListTask, evidence: Evidence) -> Sparse:
    """Put a task to a public model, as a caller would."""
    user_ids, given = evidence.users.texts(task.user_rows), dict[str, Any]()
    if task.only_catalogue:
        given["only"] = pl.DataFrame({"item_id": evidence.items.texts(np.flatnonzero(task.catalogue))})
    if task.fresh is not None:
        given["events"] = _event_rows(task.fresh, evidence)
    lists = model.recommend(user_ids.to_list(), task.k, **given)
    cells = Vocabulary.gather(user_ids).rows(lists["user_id"]), evidence.items.rows(lists["item_id"])
    return sum_cells(*cells, lists["rank"].to_numpy(), task.truth.shape)


def _event_rows(events: CodedTable, evidence: Evidence) -> pl.DataFrame:
    """Dated events as rows of their table."""
    ids = {"user_id": evidence.users.texts(events.left), "item_id": evidence.items.texts(events.right)}
    types = {"type": evidence.event_types.texts(events.columns["type"])} if "type" in events.columns else {}
    rows = pl.DataFrame({**ids, **events.columns, **types}, nan_to_null=True)
    return rows.with_columns(pl.col("time").cast(pl.Datetime("us", "UTC")))


def _arguments(backtest: Backtest) -> dict[str, Any]:
    """A backtest's periods as arguments of `LikeMinded`."""
    as_of, window, past = backtest.periods.as_of, backtest.periods.window, backtest.periods.past
    if as_of is None or window is None or past is None:
        return {}
    tick = timedelta(microseconds=1)
    return {"as_of": instant(as_of), "window": window * tick, "past": past * tick}


def _user_groups(backtest: Backtest, task: ListTask) -> dict[Keys, Bool]:
    """The test users in each `by, group, users`, for the groups that are large enough to show."""
    users = task.users
    masks = {("all", "all"): np.ones(len(users), bool)}
    masks |= {("basis", basis.name.lower()): users.basis == basis for basis in Basis}
    if backtest.all_users.friends.nnz:
        bands = np.digitize(row_sizes(users.friends), list(_FRIEND_BANDS.values())) - 1
        masks |= {("friends", name): bands == band for band, name in enumerate(_FRIEND_BANDS)}
    return {(*keys, int(mask.sum())): mask for keys, mask in masks.items() if mask.sum() >= SMALLEST_CELL}


def _setup(
    backtest: Backtest,
    task: ListTask,
    situations: Mapping[str, ListTask],
    rivals: Rivals,
    compared: Mapping[str, Compared],
    seed: int,
    profile: str,
) -> Setup:
    truth, tables, end = task.truth, backtest.data.tables, backtest.fold.whole_periods.as_of
    titles_only = (
        ["items"] if "items" in tables and set(tables["items"].columns) <= {"item_id", "title"} else []
    )
    return Setup(
        default=DEFAULT,
        k=task.k,
        seed=seed,
        profile=possible_profile(backtest.evidence, profile),
        periods=str(backtest.periods),
        cut=backtest.cut_text,
        end=instant_text(end) if end is not None and "time" in tables["events"] else None,
        trend_span=None if rivals.trend_span is None else span_text(rivals.trend_span),
        known_events=tables["events"].height,
        catalogue=int(task.catalogue.sum()),
        test_users=truth.shape[0],
        hidden_items=truth.nnz,
        new_item_share=float(1 - task.catalogue[truth.indices].mean()),
        side_tables=tuple(
            name for name in tables if tables[name].height and name not in ("events", *titles_only)
        ),
        undated_links=backtest.undated(_SOCIAL_TABLES),
        goal=backtest.evidence.feedback.goals,
        hidden_dislikes=task.dislikes.nnz,
        new_items=int(situations["new_items"].catalogue.sum()) if "new_items" in situations else 0,
        fallback=rivals.fallback,
        standard_models=rivals.fitted,
        compared={name: one.notes for name, one in compared.items()},
    )
