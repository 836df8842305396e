"""The command line, one module a command. Each loads the engine only when it runs."""

from regfix.cli.app import main

__all__ = ["main"]
