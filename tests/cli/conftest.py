import sys
from dataclasses import dataclass

import pytest

from likeminded.cli.main import run


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def likeminded(tmp_path, monkeypatch, capfd):
    """Run the command in this process, in an empty folder. Any exception but its own exit fails the test."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["likeminded", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            run()
        return Outcome(ended.value.code, *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def model_path(paper_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.lm"
    paper_model.save(path)
    return path
