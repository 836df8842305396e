"""The command line, one module a command. Each imports what it needs only when it runs."""

from regfix.cli.app import main

__all__ = ["main"]
