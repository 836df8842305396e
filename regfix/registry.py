"""Finds the rules: our own, and those of other packages."""

import importlib
import pkgutil
from functools import cache
from importlib.metadata import entry_points

from regfix.errors import RegfixError
from regfix.project.settings import Settings
from regfix.rule import Rule

ENTRY_POINT_GROUP = "regfix.rules"


@cache
def all_rules() -> list[Rule]:
    rules: dict[str, Rule] = {}
    for found in (*_built_in(), *_from_other_packages()):
        if rules.setdefault(found.name, found) is not found:
            raise RegfixError(f"two installed rules are named '{found.name}'")
    return sorted(rules.values(), key=lambda rule: rule.name)


def rule_named(name: str) -> Rule:
    for rule in all_rules():
        if rule.name == name:
            return rule
    known = ", ".join(rule.name for rule in all_rules())
    raise RegfixError(f"unknown rule '{name}'; the rules are {known}")


def selected_rules(settings: Settings, *, quick: bool = False) -> list[Rule]:
    """`all` in `--select` stands for every rule that need not be named."""
    ignored = {rule_named(name).name for name in settings.ignore}
    named = {rule_named(name).name for name in settings.select if name != "all"}
    everything = "all" in settings.select or not (named or quick)
    return [
        rule
        for rule in all_rules()
        if rule.name not in ignored
        and (rule.name in named or (not rule.opt_in and (everything or (not named and rule.quick))))
    ]


def advising_rules(settings: Settings) -> list[Rule]:
    """Those that are asked for their what-ifs, if they are not selected."""
    is_open = not settings.select or "all" in settings.select
    rules = (rule for rule in all_rules() if rule.for_every_kernel and rule.opt_in and is_open)
    return [rule for rule in rules if rule.name not in (*settings.ignore, *settings.select)]


def _built_in() -> list[Rule]:
    package = importlib.import_module("regfix.rules")
    names = [m.name for m in pkgutil.iter_modules(package.__path__) if not m.name.startswith("_")]
    modules = (importlib.import_module(f"regfix.rules.{name}") for name in names)
    return [
        value for module in modules for value in vars(module).values() if isinstance(value, Rule)
    ]


def _from_other_packages() -> list[Rule]:
    rules = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        loaded = entry.load()
        if not isinstance(loaded, Rule):
            raise RegfixError(f"the entry point '{entry.name}' ({entry.value}) is not a rule")
        rules.append(loaded)
    return rules
