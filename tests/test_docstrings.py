"""Every public class, method and function teaches itself, and its example runs."""

import copy
import doctest
import inspect
import re

import polars as pl
import pytest

import likeminded as lm

CLASSES = lm.Dataset, lm.LikeMinded, lm.SharedInterests, lm.Person
PUBLIC = {name: getattr(lm, name) for name in lm.__all__ if not name.endswith("Error")} | {
    f"{kind.__name__}.{name}": member
    for kind in CLASSES
    for name, member in inspect.getmembers(kind, lambda one: callable(one) or isinstance(one, property))
    if name.islower() and not name.startswith("_")
}
DISTINCT = {name: member for member, name in {member: name for name, member in PUBLIC.items()}.items()}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docstrings") / "export"
    folder.mkdir()
    for name, rows in lm.synthesize(100).tables.items():
        rows.write_parquet(folder / f"{name}.parquet")
    return folder


@pytest.mark.parametrize("name", DISTINCT)
def test_it_describes_each_argument_and_its_result(name):
    member = DISTINCT[name]
    if isinstance(member, property):
        assert inspect.getdoc(member)
        return
    text, signature = inspect.getdoc(member), inspect.signature(member)
    for parameter in (one for one in signature.parameters.values() if one.name != "self"):
        assert re.search(rf"^    \**{parameter.name}: ", text, re.MULTILINE), parameter.name
        assert parameter.annotation not in (object, parameter.empty), parameter.name
    assert signature.return_annotation is None or "Returns:" in text or "Yields:" in text


@pytest.mark.parametrize("name", DISTINCT)
def test_its_example_runs(name, export, best_model, best_ratings, monkeypatch, tmp_path):
    (tmp_path / "export").symlink_to(export)
    monkeypatch.chdir(tmp_path)
    names = {"lm": lm, "pl": pl, "model": copy.copy(best_model), "ratings": copy.copy(best_ratings)}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(DISTINCT[name]), names, name, None, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert attempted
    assert not failed
