"""Which users are alike in taste, and what to show them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from likeminded import forks as _forks  # noqa: F401  It must be listening before the process forks.
from likeminded.errors import DataError, LikeMindedError, ModelFileError, OutputError, UsageError
from likeminded.progress import watch

if TYPE_CHECKING:
    from likeminded.data.dataset import Dataset
    from likeminded.data.importing import import_data
    from likeminded.data.overview import check
    from likeminded.data.person import Person
    from likeminded.data.synthetic import synthesize
    from likeminded.evaluation.backtest import evaluate
    from likeminded.evaluation.ratings.run import evaluate_ratings
    from likeminded.loading import load
    from likeminded.model import LikeMinded
    from likeminded.reports.saving import save_report
    from likeminded.shared_interests import SharedInterests
    from likeminded.similarity.listing import profiles
    from likeminded.studying.run import study

__all__ = [
    "DataError",
    "Dataset",
    "LikeMinded",
    "LikeMindedError",
    "ModelFileError",
    "OutputError",
    "Person",
    "SharedInterests",
    "UsageError",
    "check",
    "evaluate",
    "evaluate_ratings",
    "import_data",
    "load",
    "profiles",
    "save_report",
    "study",
    "synthesize",
    "watch",
]

# Imported on first use, so that `likeminded --help` need not wait for Polars, SciPy and numba.
_HOMES = {
    "Dataset": "data.dataset",
    "LikeMinded": "model",
    "Person": "data.person",
    "SharedInterests": "shared_interests",
    "check": "data.overview",
    "evaluate": "evaluation.backtest",
    "evaluate_ratings": "evaluation.ratings.run",
    "import_data": "data.importing",
    "load": "loading",
    "profiles": "similarity.listing",
    "save_report": "reports.saving",
    "study": "studying.run",
    "synthesize": "data.synthetic",
}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'likeminded' has no attribute {name!r}")
        return getattr(import_module(f"likeminded.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
