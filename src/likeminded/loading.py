"""A model file, as the kind of model that it holds."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from likeminded import fitted
from likeminded.forks import refuse_if_forked
from likeminded.model import LikeMinded
from likeminded.ratings import fitted as ratings
from likeminded.shared_interests import SharedInterests
from likeminded.storage.model_file import read_model

_RECORDS: dict[str, type[Any]] = {LikeMinded.KIND: fitted.Fitted, SharedInterests.KIND: ratings.Fitted}


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> LikeMinded | SharedInterests:
    """Open a saved model. Nothing in the file is run, and LightGBM and scikit-learn are not imported."""
    return read(Path(path), threads, mapped=False)


def read(path: Path, threads: int | None, *, mapped: bool) -> LikeMinded | SharedInterests:
    """As `load`. Only a private copy of a model file may be `mapped`."""
    refuse_if_forked()
    state = read_model(path, _RECORDS, mapped=mapped)
    model = (LikeMinded if isinstance(state, fitted.Fitted) else SharedInterests)(threads=threads)
    settings = state.settings
    # Another fit of this object must not leave out all that has happened since.
    model._state, model._asked = state, replace(settings, periods=replace(settings.periods, as_of=None))
    return model
