"""Each option of a question is declared once, and every way in offers it as declared."""

import inspect
import re

import pytest

import likeminded as lm
from likeminded import options

RATED = "PREDICT", "RECOMMEND_RATED", "SHARED_INTERESTS", "FOLLOWEE_WEIGHTS", "INFLUENCERS", "CONTROVERSIAL"
DECLARED = [
    pytest.param(name in RATED, question, option, id=f"{name}-{option.name}")
    for name, question in vars(options).items()
    if isinstance(question, options.Question)
    for option in question.options
]


@pytest.fixture(scope="module")
def openapi():
    pytest.importorskip("fastapi", reason='install the extra: pip install ".[serve]"')
    from likeminded.service.app import application

    with application(None, None) as app:
        while not hasattr(app, "openapi"):  # Through the middleware.
            app = app._app
        return app.openapi()


@pytest.mark.parametrize(("rated", "question", "option"), DECLARED)
def test_it_is_a_keyword_an_option_and_a_field(likeminded, openapi, rated, question, option):
    method = getattr(lm.SharedInterests if rated else lm.LikeMinded, question.method)
    keyword = inspect.signature(method).parameters[option.name]
    assert keyword.kind in (keyword.POSITIONAL_OR_KEYWORD, keyword.KEYWORD_ONLY)
    assert keyword.default == option.default

    shown = likeminded(*["ratings"] * rated, question.name, "--help").out
    flag = "-k" if option.name == "k" else "--" + option.name.replace("_", "-")
    entry = next(one for one in re.split(r"\n  (?=-)", shown) if one.split()[0] == flag)
    entry = " ".join(entry.split())
    assert option.help in entry
    assert not option.default or re.search(rf"\[default: {option.default}[;\]]", entry)

    body = openapi["paths"][f"/{question.name}"]["post"]["requestBody"]["content"]["application/json"]
    field = openapi["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]["properties"][option.name]
    if "default" in field or option.default is None:
        assert field.get("default") == option.default
    else:  # The two kinds of model differ in it, and the description says how.
        assert re.search(rf"\b{option.default}\b", field["description"])
