"""Which users are alike in taste, and what to show them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from likeminded.core import process as _forks  # noqa: F401  It must be listening before the process forks.
from likeminded.core.errors import DataError, LikeMindedError, ModelFileError, OutputError, UsageError
from likeminded.core.progress import watch

if TYPE_CHECKING:
    from likeminded.data.dataset import Dataset
    from likeminded.data.overview import check
    from likeminded.data.person import Person
    from likeminded.data.public import import_data
    from likeminded.data.synthetic import synthesize
    from likeminded.evaluation.lists import evaluate
    from likeminded.evaluation.ratings import evaluate_ratings
    from likeminded.evaluation.split import write_split
    from likeminded.io.text import text_encoding
    from likeminded.loading import load
    from likeminded.model import LikeMinded
    from likeminded.reports import save_report
    from likeminded.shared_interests import SharedInterests
    from likeminded.similarity.profiles import profiles
    from likeminded.studies.run import study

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
    "text_encoding",
    "watch",
    "write_split",
]

# Imported on first use, so that `likeminded --help` need not wait for Polars, SciPy and numba.
_HOMES = {
    "Dataset": "data.dataset",
    "LikeMinded": "model",
    "Person": "data.person",
    "SharedInterests": "shared_interests",
    "check": "data.overview",
    "evaluate": "evaluation.lists",
    "evaluate_ratings": "evaluation.ratings",
    "import_data": "data.public",
    "load": "loading",
    "profiles": "similarity.profiles",
    "save_report": "reports",
    "study": "studies.run",
    "synthesize": "data.synthetic",
    "write_split": "evaluation.split",
    "text_encoding": "io.text",
}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'likeminded' has no attribute {name!r}")
        return getattr(import_module(f"likeminded.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
