"""Where a launch's policy is spelt, and what it asks of a block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from tree_sitter import Node

from regfix.dialects.kokkos.launches import RANGE, TEAM, TILED, policy_argument, policy_class
from regfix.dialects.library import class_of
from regfix.semantic.function import Function
from regfix.semantic.kinds import Sort
from regfix.semantic.launch_sites import LaunchSite
from regfix.semantic.macro_arguments import macros_in
from regfix.semantic.queries import (
    as_built,
    as_written,
    constant_value,
    is_doubted,
    may_be_specialised,
    symbols_behind,
    type_of,
)
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Node as Resolved
from regfix.semantic.unknown import Unknown
from regfix.semantic.variation import variation_of
from regfix.source.file import SourceFile
from regfix.source.lexing import DIRECTIVE
from regfix.source.syntax import (
    callee_name,
    compact,
    enclosing,
    field,
    holds,
    last_name,
    text,
    unparenthesized,
)

_SETTERS = ("set_scratch_size", "set_chunk_size")
_INTEGERS = ("int", "unsigned", "unsigned int", "long", "long long", "size_t", "std::size_t")
_ALIASES = ("type_definition", "alias_declaration")
# On CUDA a scan has blocks of 128 threads, whatever its bound.
FEWEST_THREADS = 128
# Of a default tile. Before Kokkos 5 it ignores the bound, and on HIP is larger from rank 4 on.
_TILE_THREADS, _HIGHEST_RANK = 256, 3


@dataclass(frozen=True)
class Policy:
    site: LaunchSite
    # The launch's argument.
    given: Node
    # What it is made from; None for a bare count.
    made_of: list[Node] | None = None
    # Such as `RangePolicy<Tag>`, where it is made or in an alias.
    spelling: tuple[SourceFile, Node] | None = None
    alias: Node | None = None
    variable: Variable | None = None
    # Where its type is named.
    named: Node | None = None

    @property
    def kind(self) -> str:
        return policy_class(self.site.handovers[0])


def policy_at(site: LaunchSite) -> Policy:
    """Raises Unknown where its type is not written in one place that can be found."""
    host, argument = site.host, policy_argument(site.handovers[0])
    given = site.written(argument)
    kinds = {policy_class(each) for each in site.handovers}
    is_direct = callee_name(site.call) == site.handovers[0].callee.name
    if given is None or not is_direct or len(kinds) > 1 or not kinds <= {RANGE, TILED, TEAM}:
        raise Unknown("its launch is made by a macro, or its policy is of another kind")
    if DIRECTIVE.search(host.file.code, *given.byte_range):
        raise Unknown("its policy depends on an `#if`")
    if all(policy_argument(each).type.is_integer for each in site.handovers):
        is_count = all(each.type.is_integer for each in _as_built(host, given))
        is_plain = _is_plain_integer(symbols_of(host).resolve(given))
        if not is_count or (is_doubted(host, given) and not is_plain):
            raise Unknown("it may also be given a policy in place of its count")
        return Policy(site, given)
    made = _without_setters(given)
    if variable := symbols_of(host).resolve(made):
        is_own = not (variable.is_parameter or variable.conditional)
        if not (is_own and _made_from(variable)):
            raise Unknown(f"the policy `{variable.name}` is made elsewhere")
        if variable.base_type != "auto":
            return _declared(site, given, variable)
        made = _without_setters(variable.initializer or made)
    named = field(made, "function") or field(made, "type")
    listed = field(made, "arguments") or field(made, "value")
    if named is None or listed is None:
        raise Unknown("its policy is made elsewhere")
    return Policy(site, given, listed.named_children, *_spelling(site, named), variable, named)


def uses_of(host: Function, variable: Variable) -> Iterator[Node]:
    """Its name in every branch of an `#if`, with the setters that are called on it."""
    named = host.file.words(variable.name)
    for use in (n for n in named if holds(variable.scope, n) and n != variable.identifier):
        while (call := use.parent and use.parent.parent) and _setter_object(call) == use:
            use = call
        yield use


def least_threads(policy: Policy) -> int:
    """The smallest bound under which it still launches. Raises Unknown."""
    if policy.kind == RANGE:
        return FEWEST_THREADS
    host, given = policy.site.host, _sizes_given(policy)
    if policy.kind == TEAM:
        # The league, the team, and the vector length, which is at most a wave.
        if len(given) not in (2, 3):
            raise Unknown("its team size is not written here")
        if _is_auto(host, given[1]):
            return FEWEST_THREADS
        sizes = given[1:2] + [each for each in given[2:] if not _is_auto(host, each)]
        # Kokkos may choose a vector length itself, but only where it is tuned.
        return _product(host, sizes, "team size")
    if len(given) == 3 and given[2].type == "initializer_list":
        tile = given[2].named_children
        if len(tile) == _rank(policy):
            return _product(host, tile, "tile size")
    if len(given) == 2 and _rank(policy) <= _HIGHEST_RANK:
        return _TILE_THREADS
    raise Unknown("its tile size is not written here")


def has_automatic_team(policy: Policy) -> bool:
    given = policy.made_of or ()
    return policy.kind == TEAM and any(_is_auto(policy.site.host, each) for each in given)


def _sizes_given(policy: Policy) -> list[Node]:
    """Its constructor's arguments, after any execution space. Raises Unknown."""
    host, given = policy.site.host, policy.made_of or []
    macros = (name for each in given for name in macros_in(host.program, each))
    bodies = (macro.body for name in macros for macro in host.program.macros.definitions(name))
    if any(b"," in body for body in bodies) or any("..." in text(each) for each in given):
        raise Unknown("a macro or a pack may hold several of its policy's arguments")
    if not given or given[0].type == "initializer_list":
        return given
    types = (each.type for each in _as_built(host, given[0]))
    spaces = {each.record is not None and class_of(each) != "Kokkos::Array" for each in types}
    if len(spaces) != 1:
        raise Unknown(f"`{compact(given[0])}` may be an execution space, or a size")
    return given[spaces.pop() :]


def _as_built(host: Function, argument: Node) -> list[Resolved]:
    """In every instantiation, whichever execution space that runs on."""
    return [as_written(each) for _, each in as_built(host, argument)]


def _is_plain_integer(variable: Variable | None) -> bool:
    return variable is not None and not variable.conditional and variable.base_type in _INTEGERS


def _made_from(variable: Variable) -> Node | None:
    """With only names for arguments, its declaration reads as a function's."""
    if variable.shape == ("function",):
        return field(variable.declarator, "parameters")
    return None if variable.shape else variable.initializer


def _declared(site: LaunchSite, given: Node, variable: Variable) -> Policy:
    listed, named = _made_from(variable), field(variable.declaration, "type")
    is_alone = len(variable.declaration.children_by_field_name("declarator")) == 1
    if not (listed and named and is_alone):
        raise Unknown(f"the policy `{variable.name}` shares its declaration")
    if listed.type not in ("argument_list", "initializer_list", "parameter_list"):
        # It is converted from another policy, whose arguments count.
        listed = field(_without_setters(listed), "arguments") or listed
        is_made = listed.parent and compact(field(listed.parent, "function")) == compact(named)
        if not is_made:
            raise Unknown(f"the policy `{variable.name}` is made elsewhere")
    return Policy(site, given, listed.named_children, *_spelling(site, named), variable, named)


def _spelling(site: LaunchSite, named: Node) -> tuple[tuple[SourceFile, Node], Node | None]:
    """The policy's class with its arguments, and the alias that stands for that, if one does."""
    host, program = site.host, site.host.program
    if _is_policy_class(site, named):
        return (host.file, named), None
    aliases = [each for each in symbols_behind(host, named) if each.sort is Sort.TYPE]
    places = {(each.path, each.offset) for each in aliases if each.name == text(named)}
    for path, offset in places if len(places) == 1 else ():
        file = program.file(path or host.file.path)
        name = file.root.descendant_for_byte_range(offset, offset + 1)
        alias = name and enclosing(name, _ALIASES)
        written = field(alias, "type")
        written = (
            field(written, "type") if written and written.type == "type_descriptor" else written
        )
        is_alone = alias and len(alias.children_by_field_name("declarator")) <= 1
        if written and is_alone and _is_policy_class(site, written):
            return (file, written), alias
    raise Unknown(f"`{compact(named)}` does not spell a policy's class where it is declared")


def _is_policy_class(site: LaunchSite, written: Node) -> bool:
    last = last_name(written)
    name = text(field(last, "name") or last)
    is_own = name in variation_of(site.host.program).declared or name in site.host.program.macros
    return not is_own and policy_class(site.handovers[0]).endswith(f"::{name}")


def _setter_object(call: Node) -> Node | None:
    is_setter = call.type == "call_expression" and callee_name(call) in _SETTERS
    return field(field(call, "function"), "argument") if is_setter else None


def _without_setters(policy: Node) -> Node:
    while inner := _setter_object(policy := unparenthesized(policy)):
        policy = inner
    return policy


def _is_auto(host: Function, argument: Node) -> bool:
    is_spelt = compact(argument).removesuffix("()") == "Kokkos::AUTO"
    type_ = type_of(host, argument)
    return is_spelt or (type_ is not None and class_of(type_) == "Kokkos::AUTO_t")


def _rank(policy: Policy) -> int:
    spelled = (policy_argument(each).type.spelling for each in policy.site.handovers)
    ranks = [re.search(r"Kokkos::Rank<(\d+)", each) for each in spelled]
    is_written = re.search(r"Rank ?< ?\d", compact(policy.spelling and policy.spelling[1]))
    if not all(ranks) or (policy.site.host.template_parameters and not is_written):
        raise Unknown("its rank is not known")
    return max(int(rank[1]) for rank in ranks if rank)


def _product(host: Function, sizes: list[Node], what: str) -> int:
    values = [constant_value(host, each) for each in sizes]
    for size, value in zip(sizes, values, strict=True):
        # Another back end may choose another specialisation.
        if not value or value < 1 or may_be_specialised(host, size):
            raise Unknown(f"its {what} rests on `{compact(size)}`, which is no constant")
    return max(prod(int(value or 0) for value in values), FEWEST_THREADS)
