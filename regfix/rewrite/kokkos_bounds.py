"""Writes `Kokkos::LaunchBounds` into the policies that launch a body."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tree_sitter import Node

from regfix.analysis.launch.team_size import team_size_use
from regfix.dialects.kokkos.launches import RANGE, TEAM, pattern_sites, policy_argument
from regfix.dialects.kokkos.policies import (
    FEWEST_THREADS,
    Policy,
    has_automatic_team,
    least_threads,
    policy_at,
    uses_of,
)
from regfix.dialects.library import class_of, names
from regfix.fix import Fix
from regfix.rewrite.lines import comment_above, statement_holding
from regfix.semantic.derived import derived
from regfix.semantic.function import CLASSES, Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Sort, Trait
from regfix.semantic.launch_sites import LaunchSite
from regfix.semantic.macro_arguments import macros_in
from regfix.semantic.program import Program
from regfix.semantic.queries import possible_types
from regfix.semantic.symbols import symbols_of
from regfix.semantic.unknown import Unknown
from regfix.semantic.variation import variation_of
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import compact, enclosing, field, holds, text

USUAL_THREADS = 256
# Every NVIDIA card holds this many threads on a multiprocessor, and every AMD chip these waves.
_MOST_RESIDENT, _MOST_BLOCKS = 1024, 8
# Of a reduction's value. Each thread has one in shared memory.
_LARGEST_VALUE = 32
_BOUNDS = "Kokkos::LaunchBounds"
_NUMBERS = re.compile(r"(?:Kokkos::)?LaunchBounds ?<[\d, ]*>")
_NATIVE = frozenset([
    *names("threadIdx blockIdx blockDim gridDim __shared__"),
    *names("hip", "ThreadIdx BlockIdx BlockDim GridDim", "_x _y _z"),
])  # fmt: skip
_REASON = "The launch bounds set how many registers each thread may have."
_CAVEAT = "Kokkos then picks other block sizes, for CUDA and HIP alike"
_REORDERS = ", which can change the last bits of a sum"


@dataclass(frozen=True)
class Bounds:
    """How a body's launches can be bounded."""

    body: Function
    policies: tuple[Policy, ...]
    # No smaller bound will do.
    least: int
    # The body may count on a bound that is written already.
    most: int
    # Why even a bound of `least` is not proven to do.
    doubt: str | None

    @property
    def span(self) -> Span:
        first = self.policies[0]
        return first.site.host.file.span(first.given)

    def allows(self, threads: int, blocks: int) -> bool:
        """Host code cannot ask which GPU it is built for, so a bound must suit them all."""
        most = min(self.most, _MOST_RESIDENT // blocks)
        return self.least <= threads <= most and blocks <= _MOST_BLOCKS

    def fix(self, threads: int, blocks: int, promise: float, cap: int | None = None) -> Fix:
        bound = f"{_BOUNDS}<{threads}, {blocks}>"
        edits = tuple(
            dict.fromkeys(
                edit
                for policy in self.policies
                for edit in (*_comment(policy), _edit(policy, bound.encode()))
            )
        )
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
        is_nested = bool({"parallel_reduce", "parallel_scan", "team_reduce"} & _names_in(self.body))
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
    is_automatic = any(map(has_automatic_team, policies))
    if use := _native_use(body) or (is_automatic and team_size_use(body)):
        doubt = f"{use}, and so may count on a block's size"
    written = (_written_bound(each.spelling[1]) for each in policies if each.spelling)
    stated = (int(n) for each in written for n in re.findall(r"\d+", text(each))[:1])
    return Bounds(body, policies, least, min(filter(None, stated), default=_MOST_RESIDENT), doubt)


def _native_use(body: Function) -> str | None:
    model = body.program.model()
    reached = model.reached_from(model.defined_at(*body.end))
    called = (each for each in reached if each.sort is Sort.FUNCTION and not each.is_library)
    unseen = (
        s for s in called if s.number not in model.definitions and Trait.UNNAMED not in s.traits
    )
    if symbol := next(unseen, None):
        return f"it calls `{symbol.name}`, which is not in sight"
    used = _NATIVE & _names_in(body)
    return f"it uses `{min(used)}`" if used else None


@derived
def _names_in(body: Function) -> frozenset[str]:
    """And in all that it runs, the lambdas that it captures too."""
    model, names_in = body.program.model(), variation_of(body.program).names_in
    reached = model.reached_from(model.defined_at(*body.end))
    definitions = (model.definitions.get(each.number) for each in reached)
    return body.names_used.union(*(names_in(each.span) for each in definitions if each))


def _may_launch_others(body: Function, site: LaunchSite) -> bool:
    """Whether another instantiation of its host may be given another body."""
    given = site.written(site.handovers[0].given)
    if not site.host.template_parameters or (given and compact(given) == "*this"):
        return False
    variable = symbols_of(site.host).resolve(given)
    written = variable.declaration if variable else given
    if body.is_lambda:
        return not (written and site.host is body.owner and holds(written, body.node))
    return not (written and identifiers(written.text or b"") >= set(body.qualifiers[-1:]))


def _check(body: Function, policy: Policy, every: tuple[Policy, ...]) -> None:
    """Raises Unknown unless the edit would change these launches, and nothing else."""
    host, program = policy.site.host, body.program
    others = (site for each in program.kernels if each is not body for site in pattern_sites(each))
    is_shared = any(site.call == policy.site.call for site in others)
    if not policy.site.is_outermost or is_shared or _may_launch_others(body, policy.site):
        raise Unknown(f"its policy is that of all that `{host.name}` launches")
    if policy.spelling is None:
        # A bare count runs where the functor says, and a policy where it says itself.
        if not body.is_lambda and any(
            map(program.paths_naming, ("execution_space", "device_type"))
        ):
            raise Unknown("its functor may choose the execution space of a bare count")
        return
    written = policy.spelling[1]
    if _may_be_bounded(policy) and not _written_bound(written):
        raise Unknown("its policy may have a bound that is not written there as numbers")
    types = (t for each in policy.made_of or () for t in possible_types(host, each) or ())
    if _listed(written) is None and (policy.kind != RANGE or any(t.record for t in types)):
        raise Unknown("its policy's class is deduced")
    if variable := policy.variable:
        launched = {each.given for each in every}
        uses = (use for use in uses_of(host, variable) if use not in launched)
        is_other = any(use.parent and use.parent.type != "expression_statement" for use in uses)
        macros = macros_in(program, variable.scope)
        if is_other or variable.name in program.macros.names_behind(macros):
            raise Unknown(f"the policy `{variable.name}` has other uses")
    if policy.alias and (other := next(_other_uses(policy, every), None)):
        raise Unknown(f"`{compact(policy.named)}` is also used at {program.where(*other)}")


def _may_be_bounded(policy: Policy) -> bool:
    """In any instantiation, or by a trait that another build chooses."""
    program, listed = policy.site.host.program, policy.spelling and _listed(policy.spelling[1])
    records = (policy_argument(each).type.record for each in policy.site.handovers)
    places = program.occurrences("LaunchBounds") if listed and listed.named_children else ()
    is_unread = any(variation_of(program).is_unread(program.model(), *each) for each in places)
    is_pack = "..." in text(listed)
    return (
        is_unread
        or is_pack
        or any(_BOUNDS in map(class_of, each.arguments) for each in records if each)
    )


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
    blocks = {use: enclosing(use, ("compound_statement",)) for _, use in aliases}
    members = (each for each in aliases if blocks[each[1]] is None)
    rivals = {_class_around(program, *each) for each in members} - {own_class, ""}
    hiding = [(f, use, b) for f, use in aliases if (b := blocks[use]) and b != is_local]
    for file, use in uses:
        after = file.code[use.end_byte : use.end_byte + 40].split()
        is_member = b"".join(after).startswith(b"::member_type")
        is_qualified = file.code[: use.start_byte].rstrip().endswith(b"::")
        is_rival = not is_qualified and _class_around(program, file, use) in rivals
        is_rival |= not is_qualified and any(
            other is file and holds(block, use) and declared.start_byte <= use.start_byte
            for other, declared, block in hiding
        )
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


def _written(policy: Policy) -> tuple[SourceFile, Node]:
    return policy.spelling or (policy.site.host.file, policy.given)


def _place(policy: Policy) -> Span:
    file, node = _written(policy)
    return file.span(node)


def _comment(policy: Policy) -> tuple[Edit, ...]:
    """A bound that only changes its numbers needs none."""
    file, node = _written(policy)
    if policy.spelling and _written_bound(node):
        return ()
    return comment_above(file, policy.alias or statement_holding(node), _REASON)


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
