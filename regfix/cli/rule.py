"""`regfix rule`."""

import sys
from typing import Annotated

import typer

from regfix.output.screen import Screen


def rule(
    name: Annotated[str | None, typer.Argument(metavar="NAME", show_default=False)] = None,
) -> None:
    """List the rules, or explain one."""
    if name:
        _explain(name)
    else:
        _list()


def _list() -> None:
    from regfix.registry import all_rules

    screen, rules = Screen(), all_rules()
    width = max((len(each.name) for each in rules), default=0) + 2
    for each in rules:
        tags = " Also in `check`." * each.quick + " Only when selected." * each.opt_in
        screen.paragraph(each.summary + tags, (each.name.ljust(width), "magenta"))


def _explain(name: str) -> None:
    from regfix.registry import rule_named

    page = f"# {name}\n\n{rule_named(name).doc}"
    if not sys.stdout.isatty():
        print(page)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console(width=Screen().width).print(Markdown(page, code_theme="ansi_dark"))
