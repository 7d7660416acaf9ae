import pytest
from service.servers import TOKEN, serving

# A metric that grows whenever the process compiles or loads a kernel, imports a module, or builds an index.
COUNTING = """
import sys
from numba.core.dispatcher import Dispatcher
from prometheus_client import Gauge
import likeminded as lm
def prepared():
    modules = [one for name, one in [*sys.modules.items()] if name.startswith(("likeminded", "sqlglot"))]
    kernels = {one for module in modules for one in vars(module).values() if isinstance(one, Dispatcher)}
    state = vars(models[-1]._fitted)
    return sum(map(len, [modules, state, state.get("_made", ()), *(one.overloads for one in kernels)]))
models, load = [], lm.load
lm.load = lambda *given, **named: models.append(load(*given, **named)) or models[-1]
Gauge("prepared", "").set_function(prepared)
"""


@pytest.fixture(scope="session")
def server(best_model, tmp_path_factory):
    with serving(best_model, tmp_path_factory.mktemp("service"), setup=COUNTING) as started:
        started.prepared = started.metric("prepared")
        yield started


@pytest.fixture(scope="session")
def ratings_server(best_ratings, tmp_path_factory):
    """This one has a token."""
    with serving(best_ratings, tmp_path_factory.mktemp("service"), TOKEN, COUNTING) as started:
        started.prepared = started.metric("prepared")
        yield started
