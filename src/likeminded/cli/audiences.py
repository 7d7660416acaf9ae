"""What `lookalike` writes and says."""

from pathlib import Path

import polars as pl

import likeminded as lm
from likeminded.cli.output import check_output, deliver
from likeminded.cli.questions import Question
from likeminded.cli.terminal import note, progress_bars
from likeminded.data.asking import ids_in
from likeminded.errors import DataError, UsageError


def find_audience(
    question: Question[lm.LikeMinded],
    seed_file: Path,
    exclude_file: Path | None,
    k: int,
    lift_file: Path | None,
) -> None:
    check_output(lift_file, question.path, seed_file, exclude_file)
    if lift_file and question.output and lift_file.resolve() == question.output.resolve():
        raise UsageError("--lift and -o name the same file: choose another for one of them")
    model, ids = question.model, ids_in(seed_file, "user_id")
    exclude = ids_in(exclude_file or [], "user_id", may_be_empty=True)
    seeds = (
        [*ids.filter(~ids.is_in(list(question.people))), *question.people.values()]
        if question.people
        else ids
    )
    with progress_bars():
        audience = model.lookalike(seeds, k, exclude=exclude)
        try:
            lift = model.lookalike_lift(seeds, k, exclude=exclude)
        except DataError as error:
            if lift_file:
                raise
            lift = None
            note(str(error))
    question.about_all(audience, k, "no other user is left")
    question.note_unknown_users(ids, "seeds", "They are passed over.")
    question.note_unknown_users(exclude, f"users in {exclude_file}", "Check their spelling.")
    if lift is not None and lift.height:
        _say_lift(lift)
    if lift is not None and lift_file:
        deliver([lift], lift_file)


def _say_lift(lift: pl.DataFrame) -> None:
    note(f"Of {lift['held_out'][0]:,} held-out seeds, an audience made from the others finds:")
    note(
        f"{'size':>10}  {'recall':>6}  {'95% interval':<16}  {'lift':>5}  "
        f"{'most active users: recall, lift':>31}"
    )
    for size, _, recall, low, high, ratio, active_recall, active_ratio in lift.iter_rows():
        interval, active = f"{low:.1%} to {high:.1%}", f"{active_recall:.1%}, {active_ratio:.1f}"
        note(f"{size:>10,}  {recall:>6.1%}  {interval:<16}  {ratio:>5.1f}  {active:>31}")
