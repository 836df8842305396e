"""`regfix rule`."""

import sys
from typing import Annotated

import typer

from regfix.output.screen import Screen


def rule(
    name: Annotated[str | None, typer.Argument(metavar="NAME", show_default=False)] = None,
) -> None:
    """List the rules, or explain one."""
    from regfix.registry import all_rules, rule_named

    if name:
        _print_markdown(f"# {name}\n\n{rule_named(name).doc}")
        return
    screen, rules = Screen(), all_rules()
    width = max((len(each.name) for each in rules), default=0) + 2
    for each in rules:
        tags = " Also in `check`." * each.quick + " Only when selected." * each.opt_in
        tags += " Only in `tune`." * each.timed_only
        screen.paragraph(each.summary + tags, (each.name.ljust(width), "magenta"))


def _print_markdown(page: str) -> None:
    if not sys.stdout.isatty():
        print(page)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console(width=Screen().width).print(Markdown(page, code_theme="ansi_dark"))
