"""The one way to save any report."""

import os
from pathlib import Path

from likeminded.errors import UsageError
from likeminded.evaluation.ratings.result import RatingsEvaluation
from likeminded.evaluation.result import Evaluation
from likeminded.reports.evaluation import evaluation_page
from likeminded.reports.files import write_report
from likeminded.reports.ratings import ratings_page
from likeminded.reports.study import study_page
from likeminded.studying.result import Study


def save_report(
    result: Evaluation | RatingsEvaluation | Study, path: str | os.PathLike[str], *, title: str | None = None
) -> None:
    """Write one offline page to `path`, which ends in .html, and the figures beside it as .json."""
    if isinstance(result, Evaluation):
        page = evaluation_page(result, title or "Backtest")
    elif isinstance(result, RatingsEvaluation):
        page = ratings_page(result, title or "Ratings backtest")
    elif isinstance(result, Study):
        page = study_page(result, title or "Study")
    else:
        raise UsageError("save_report takes the result of evaluate, evaluate_ratings or study")
    write_report(page, result.to_dict(), Path(path))
