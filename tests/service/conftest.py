import pytest
from service.servers import TOKEN, serving


@pytest.fixture(scope="session")
def server(best_model, tmp_path_factory):
    with serving(best_model, tmp_path_factory.mktemp("service")) as started:
        yield started


@pytest.fixture(scope="session")
def ratings_server(best_ratings, tmp_path_factory):
    """This one has a token."""
    with serving(best_ratings, tmp_path_factory.mktemp("service"), TOKEN) as started:
        yield started
