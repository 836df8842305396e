"""`regfix server`."""

from typing import Annotated

import typer


def server(
    # Some editors add it to whatever they start.
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,
) -> None:
    """Run the language server, on standard input and output."""
    from regfix.server.app import serve

    serve()
