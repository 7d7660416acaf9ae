import os
from pathlib import Path

import pytest
from hypothesis import settings

import likeminded as lm
from likeminded.model import METHODS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def community():
    """A small synthetic community with every table and users of every basis."""
    return lm.synthesize(500, seed=1)


@pytest.fixture(scope="session")
def unrated(community):
    """The same without ratings, so that every event is a view."""
    return lm.Dataset(**{**community.tables, "events": community.tables["events"].drop("rating")})


@pytest.fixture(scope="session")
def paper_model(community):
    return lm.LikeMinded(method="paper").fit(community)


@pytest.fixture(scope="session")
def best_model(community):
    return lm.LikeMinded().fit(community)


@pytest.fixture(scope="session", params=METHODS)
def model(request):
    return request.getfixturevalue(f"{request.param}_model")


@pytest.fixture(scope="session")
def paper_ratings(community):
    return lm.SharedInterests(method="paper").fit(community)


@pytest.fixture(scope="session")
def best_ratings(community):
    return lm.SharedInterests().fit(community)


@pytest.fixture(scope="session", params=METHODS)
def ratings_model(request):
    return request.getfixturevalue(f"{request.param}_ratings")


@pytest.fixture(scope="session", params=[f"{one}_{kind}" for kind in ("model", "ratings") for one in METHODS])
def any_model(request):
    """Each kind of model with each method. A new kind joins the contract tests here."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("LIKEMINDED_DATA"):
        pytest.skip("set LIKEMINDED_DATA to the folder of public data sets")
    return Path(os.environ["LIKEMINDED_DATA"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs a whole file, so that its fixtures are made once, and one runs all that use Spark."""
    for item in items:
        group = "spark" if item.path.parent.name == "spark" else f"{item.path.parent.name}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_sessionfinish(session):
    """CI provides all that tests need, so a skip there is a fault."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats.get("skipped") and os.environ.get("LIKEMINDED_NO_SKIPS"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
