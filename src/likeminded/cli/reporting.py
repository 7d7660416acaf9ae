"""What the commands that write a report share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import likeminded as lm
from likeminded.cli.folder import read_folder
from likeminded.cli.output import check_target
from likeminded.cli.terminal import note, progress_bars, say
from likeminded.reports.files import figures_path


def report(kind: str, data: Path, output: Path, work: Callable[[lm.Dataset], Any]) -> None:
    """Check both outputs before the work begins. `work` gives a result that `save_report` takes."""
    figures = figures_path(output)
    check_target(output)
    check_target(figures)
    dataset = read_folder(data, output, figures)
    with progress_bars():
        result = work(dataset)
    # A long run's outcome must survive both a closed pipe and a full disk.
    try:
        with progress_bars():
            lm.save_report(result, output, title=f"{kind} of {data.resolve().name}")
    finally:
        for line in result.summary:
            say(line)
    note(f"Wrote {output} and {figures}")
