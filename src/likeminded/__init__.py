"""Which users are alike in taste, and what to show them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from likeminded.errors import DataError, LikeMindedError, ModelFileError, OutputError, UsageError
from likeminded.progress import watch

if TYPE_CHECKING:
    from likeminded.data.dataset import Dataset
    from likeminded.data.overview import check
    from likeminded.data.synthetic import synthesize
    from likeminded.model import LikeMinded, load
    from likeminded.similarity.listing import profiles

__all__ = [
    "DataError",
    "Dataset",
    "LikeMinded",
    "LikeMindedError",
    "ModelFileError",
    "OutputError",
    "UsageError",
    "check",
    "load",
    "profiles",
    "synthesize",
    "watch",
]

# Imported on first use, so that `likeminded --help` need not wait for Polars, SciPy and numba.
_HOMES = {
    "Dataset": "data.dataset",
    "LikeMinded": "model",
    "check": "data.overview",
    "load": "model",
    "profiles": "similarity.listing",
    "synthesize": "data.synthetic",
}


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'likeminded' has no attribute {name!r}")
        return getattr(import_module(f"likeminded.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
