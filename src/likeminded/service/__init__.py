"""The HTTP service. It needs the `serve` extra."""

from importlib.util import find_spec

from likeminded.core.errors import LikeMindedError

if not all(map(find_spec, ("fastapi", "fastapi_offline", "prometheus_client", "uvicorn"))):
    raise LikeMindedError(
        'The service is not installed. In a clone of likeminded, run: pip install ".[serve]"'
    )
