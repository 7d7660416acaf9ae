"""A report on disk: the page, and its figures as JSON beside it."""

import json
from collections.abc import Mapping
from pathlib import Path

from likeminded.errors import UsageError
from likeminded.reports.page import Page
from likeminded.storage.atomic import flush, replacing


def figures_path(page_path: Path) -> Path:
    if page_path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"a report is a web page, and {page_path} is not named like one: end it with .html")
    return page_path.with_suffix(".json")


def write_report(page: Page, figures: Mapping[str, object], path: Path) -> None:
    """Neither file takes the place of an earlier one until both are written in full."""
    html, text = page.html(), json.dumps(figures, indent=1, allow_nan=False)
    with replacing(path) as page_draft:
        # The name of a folder, which a title may hold, need not be valid Unicode.
        page_draft.write_text(html, "utf-8", "replace")
        flush(page_draft)
        with replacing(figures_path(path)) as figures_draft:
            figures_draft.write_text(text + "\n", "utf-8")
