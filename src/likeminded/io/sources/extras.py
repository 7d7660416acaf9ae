"""Importing a library that an extra installs."""

from importlib import import_module
from typing import Any

from likeminded.core.errors import DataError


def from_extra(module: str, extra: str, kind: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise DataError(
            f'{kind} support is not installed. In a clone of likeminded, run: pip install ".[{extra}]"'
        ) from None
