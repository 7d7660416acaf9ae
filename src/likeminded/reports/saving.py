"""The one way to save any report."""

import os
from pathlib import Path

from likeminded.errors import UsageError
from likeminded.evaluation.result import Evaluation
from likeminded.reports.evaluation import evaluation_page
from likeminded.reports.files import write_report
from likeminded.reports.study import study_page
from likeminded.studying.result import Study


def save_report(
    result: Evaluation | Study, path: str | os.PathLike[str], *, title: str | None = None
) -> None:
    """Write one offline page to `path`, which ends in .html, and the figures beside it as .json."""
    if isinstance(result, Evaluation):
        page = evaluation_page(result, title or "Backtest")
    elif isinstance(result, Study):
        page = study_page(result, title or "Study")
    else:
        raise UsageError("save_report takes the result of evaluate or study")
    write_report(page, result.to_dict(), Path(path))
