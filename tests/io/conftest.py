import itertools

import pytest

from likeminded.core.errors import DataError
from likeminded.data.dataset import Dataset


@pytest.fixture
def read(tmp_path):
    """Write the files, given as a mapping of name to text or bytes, to a new folder and read it.

    Text alone stands for events.csv, and `toml` for likeminded.toml.
    """
    numbers = itertools.count()

    def read(files, toml=None):
        folder = tmp_path / f"my [export] {next(numbers)}"
        folder.mkdir()
        files = files if isinstance(files, dict) else {"events.csv": files}
        for name, content in (files | ({"likeminded.toml": toml} if toml else {})).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Dataset.read(folder)

    return read


@pytest.fixture
def refusal(read):
    """The message with which `read` refuses the files."""

    def refusal(files, toml=None):
        with pytest.raises(DataError) as caught:
            read(files, toml)
        return str(caught.value)

    return refusal
