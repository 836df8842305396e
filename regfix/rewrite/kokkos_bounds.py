"""Writes `Kokkos::LaunchBounds` into the policies that launch a body."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tree_sitter import Node

from regfix.dialects.kokkos.launches import RANGE, TEAM, pattern_sites, policy_argument
from regfix.dialects.kokkos.policies import (
    FEWEST_THREADS,
    Policy,
    least_threads,
    policy_at,
    uses_of,
)
from regfix.dialects.library import class_of
from regfix.fix import Fix
from regfix.semantic.call_graph import reach
from regfix.semantic.derived import derived
from regfix.semantic.function import CLASSES, Function
from regfix.semantic.instances import instances_of
from regfix.semantic.macro_arguments import macros_in
from regfix.semantic.program import Program
from regfix.semantic.queries import possible_types
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.syntax import compact, enclosing, field, holds, text

USUAL_THREADS = 256
# Every NVIDIA card holds this many threads on a multiprocessor, and every AMD chip these waves.
_MOST_RESIDENT, _MOST_BLOCKS = 1024, 8
# Of a reduction's value. Each thread has one in shared memory.
_LARGEST_VALUE = 32
_BOUNDS = "Kokkos::LaunchBounds"
_NUMBERS = re.compile(r"(?:Kokkos::)?LaunchBounds ?<[\d, ]*>")
_NATIVE = frozenset({"threadIdx", "blockDim", "__shared__"})
_CAVEAT = "Kokkos then picks other block sizes, for CUDA and HIP alike"
_REORDERS = ", which can change the last bits of a sum"


@dataclass(frozen=True)
class Bounds:
    """How a body's launches can be bounded."""

    body: Function
    policies: tuple[Policy, ...]
    # No smaller bound will do.
    least: int
    # Why even a bound of `least` is not proven to do.
    doubt: str | None

    @property
    def span(self) -> Span:
        first = self.policies[0]
        return first.site.host.file.span(first.given)

    def allows(self, threads: int, blocks: int) -> bool:
        """Host code cannot ask which GPU it is built for, so a bound must suit them all."""
        return self.least <= threads <= _MOST_RESIDENT // blocks and blocks <= _MOST_BLOCKS

    def fix(self, threads: int, blocks: int, promise: float, cap: int | None = None) -> Fix:
        bound = f"{_BOUNDS}<{threads}, {blocks}>"
        edits = tuple(dict.fromkeys(_edit(each, bound.encode()) for each in self.policies))
        assumptions = [
            self.doubt
            and f"it runs in blocks of at most {threads} threads (not proven: {self.doubt})",
            blocks > 1
            and self._shares_memory
            and f"the shared memory of {blocks} blocks fits at once",
        ]
        return Fix(
            f"add `{bound}` to its policy",
            edits,
            assumption=" and ".join(each for each in assumptions if each) or None,
            caveat=_CAVEAT + _REORDERS * self._sums,
            claims=(self.span, *(_place(each) for each in self.policies)),
            promise=promise,
            cap=cap,
        )

    @property
    def _sums(self) -> bool:
        callees = (each.callee for policy in self.policies for each in policy.site.handovers)
        names = (name for function in reach(self.body) for name in function.names_used)
        is_nested = not {"parallel_reduce", "parallel_scan", "team_reduce"}.isdisjoint(names)
        return is_nested or any(callee.name != "parallel_for" for callee in callees)

    @property
    def _shares_memory(self) -> bool:
        """On CUDA, Kokkos gives up if that many blocks of no size fit."""
        program = self.body.program
        asks = any(map(program.paths_naming, ("set_scratch_size", "team_shmem_size", "shmem_size")))
        given = (
            each.type for body in instances_of(self.body).bodies for each in body.parameters[1:]
        )
        results = (each for each in given if each.element or (each.reference and not each.const))
        is_large = any(each.element or (each.size or 0) > _LARGEST_VALUE for each in results)
        return is_large or (asks and any(each.kind == TEAM for each in self.policies))


@derived
def bounds_of(body: Function) -> Bounds | Unknown | None:
    """None where Kokkos does not launch it."""
    if not (sites := pattern_sites(body)):
        return None
    try:
        policies = tuple(map(policy_at, sites))
        for policy in policies:
            _check(body, policy, policies)
    except Unknown as unknown:
        return unknown
    least, doubt = FEWEST_THREADS, None
    for policy in policies:
        try:
            least = max(least, least_threads(policy))
        except Unknown as unknown:
            least, doubt = max(least, USUAL_THREADS), unknown.reason
    if native := _NATIVE.intersection(name for each in reach(body) for name in each.names_used):
        doubt = f"it uses `{min(native)}`, and may count on a block's size"
    return Bounds(body, policies, least, doubt)


def _check(body: Function, policy: Policy, every: tuple[Policy, ...]) -> None:
    """Raises Unknown unless the edit would change these launches, and nothing else."""
    host, program = policy.site.host, body.program
    if not policy.site.is_outermost:
        raise Unknown(f"its policy is that of all that `{host.name}` launches")
    if policy.spelling is None:
        # A bare count runs where the functor says, and a policy where it says itself.
        if not body.is_lambda and any(
            map(program.paths_naming, ("execution_space", "device_type"))
        ):
            raise Unknown("its functor may choose the execution space of a bare count")
        return
    written, record = policy.spelling[1], policy_argument(policy.site.handovers[0]).type.record
    is_bounded = record is not None and _BOUNDS in map(class_of, record.arguments)
    if is_bounded and not _written_bound(written):
        raise Unknown("its policy has a bound that is not written there as numbers")
    types = (t for each in policy.made_of or () for t in possible_types(host, each) or ())
    if _listed(written) is None and (policy.kind != RANGE or any(t.record for t in types)):
        raise Unknown("its policy's class is deduced")
    if variable := policy.variable:
        launched = {each.given for each in every}
        others = (use for use in uses_of(host, variable) if use not in launched)
        is_other = any(use.parent and use.parent.type != "expression_statement" for use in others)
        macros = macros_in(program, variable.scope)
        if is_other or variable.name in program.macros.names_behind(macros):
            raise Unknown(f"the policy `{variable.name}` has other uses")
    if policy.alias and (other := next(_other_uses(policy, every), None)):
        raise Unknown(f"`{compact(policy.named)}` is also used at {program.where(*other)}")


def _other_uses(policy: Policy, every: tuple[Policy, ...]) -> Iterator[tuple[Path, int]]:
    """Of an alias, in the whole project. Another class may have one of its own by that name."""
    assert policy.alias and policy.spelling
    program, name, home = policy.site.host.program, text(policy.named), policy.spelling[0]
    ours = {(each.site.host.file.path, each.named) for each in every}
    is_local = enclosing(policy.alias, ("compound_statement",))
    paths = [home.path] if is_local else program.project.mentions(name)
    uses = [(file, use) for file in map(program.file, paths) for use in file.words(name)]
    aliases = [(file, use) for file, use in uses if use.parent and _declares(use.parent, use)]
    own_class = _class_around(program, home, policy.alias)
    rivals = {_class_around(program, *each) for each in aliases} - {own_class, ""}
    for file, use in uses:
        after = file.code[use.end_byte : use.end_byte + 40].split()
        is_member = b"".join(after).startswith(b"::member_type")
        is_qualified = file.code[: use.start_byte].rstrip().endswith(b"::")
        is_rival = not is_qualified and _class_around(program, file, use) in rivals
        is_outside = is_local and not holds(is_local, use)
        is_ours = (file.path, use) in ours or (file is home and holds(policy.alias, use))
        if not (is_member or is_rival or is_outside or is_ours):
            yield file.path, use.start_byte


def _declares(declaration: Node, name: Node) -> bool:
    is_alias = declaration.type in ("type_definition", "alias_declaration")
    return is_alias and name in (field(declaration, "declarator"), field(declaration, "name"))


def _class_around(program: Program, file: SourceFile, node: Node) -> str:
    if around := enclosing(node, CLASSES):
        return compact(field(around, "name"))
    method = program.function_at(file, node.start_byte, outermost=True)
    return method.qualifiers[-1] if method and method.qualifiers else ""


def _listed(written: Node) -> Node | None:
    """A class's template arguments, with their brackets."""
    while written.type == "qualified_identifier":
        written = field(written, "name") or written.named_children[-1]
    return field(written, "arguments")


def _written_bound(written: Node) -> Node | None:
    listed = _listed(written)
    given = listed.named_children if listed else []
    return next((each for each in given if _NUMBERS.fullmatch(compact(each))), None)


def _place(policy: Policy) -> Span:
    file, node = policy.spelling or (policy.site.host.file, policy.given)
    return file.span(node)


def _edit(policy: Policy, bound: bytes) -> Edit:
    span = _place(policy)
    if policy.spelling is None:
        return Edit.replace(span, b"%s<%s>(0, " % (RANGE.encode(), bound), span, b")")
    file, written = policy.spelling
    if old := _written_bound(written):
        return Edit.replace(file.span(old), bound)
    if (listed := _listed(written)) is None:
        return Edit.insert(span.path, span.end, b"<%s>" % bound)
    if not listed.named_children:
        return Edit.replace(file.span(listed), b"<%s>" % bound)
    return Edit.insert(span.path, listed.named_children[-1].end_byte, b", " + bound)
