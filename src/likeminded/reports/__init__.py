"""Results as an HTML page, with their figures as JSON beside it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from likeminded.core.errors import UsageError
from likeminded.evaluation.ratings import RatingsEvaluation
from likeminded.evaluation.verdicts import Evaluation
from likeminded.reports.backtests import lists_page
from likeminded.reports.page import Page
from likeminded.reports.ratings import ratings_page
from likeminded.reports.study import study_page
from likeminded.storage.addresses import as_path
from likeminded.storage.atomic import flush, replacing
from likeminded.studies.findings import Study


def save_report(
    result: Evaluation | RatingsEvaluation | Study, path: str | os.PathLike[str], *, title: str | None = None
) -> None:
    """Write a result as one offline web page, and its figures beside it as JSON.

    Args:
        result: What `evaluate`, `evaluate_ratings` or `study` returned.
        path: The page, which must end in .html. The figures go to the same name with .json.
        title: The page's heading. By default, the kind of result.

    Example:
        >>> lm.save_report(lm.evaluate_ratings(lm.synthesize(100)), "report.html", title="Our shop")
    """
    if isinstance(result, Evaluation):
        page = lists_page(result, title or "Backtest")
    elif isinstance(result, RatingsEvaluation):
        page = ratings_page(result, title or "Ratings backtest")
    elif isinstance(result, Study):
        page = study_page(result, title or "Study")
    else:
        raise UsageError("save_report takes the result of evaluate, evaluate_ratings or study")
    write_report(page, result.to_dict(), as_path(path))


def figures_path(page_path: Path) -> Path:
    """Where the JSON of a page goes."""
    if page_path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"a report is a web page, and {page_path} is not named like one: end it with .html")
    return page_path.with_suffix(".json")


def write_report(page: Page, figures: Mapping[str, object], path: Path) -> None:
    """Write a page and its figures. Neither replaces an earlier file until both are written in full."""
    html, text = page.html(), json.dumps(figures, indent=1, allow_nan=False)
    with replacing(path) as page_draft:
        # The name of a folder, which a title may hold, need not be valid Unicode.
        page_draft.write_text(html, "utf-8", "replace")
        flush(page_draft)
        with replacing(figures_path(path)) as figures_draft:
            figures_draft.write_text(text + "\n", "utf-8")
