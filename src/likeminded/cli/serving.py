"""The command that answers over HTTP."""

from pathlib import Path
from typing import Annotated

from typer import Option

from likeminded.cli import options


def serve(
    model: options.AnyModel,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    token_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Holds the token that callers must send. Or set LIKEMINDED_TOKEN."),
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Answer over HTTP, following the model file."""
    from likeminded.service.running import serve

    serve(model, host, port, token_file, threads)
