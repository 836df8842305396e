"""The most threads that a block of a kernel can have."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from regfix.analysis.host.bounds import Bounds, Namer
from regfix.analysis.host.nameable import is_always_declared, named_term
from regfix.analysis.host.runtime import Launch
from regfix.analysis.host.terms import Term, largest, product_of
from regfix.analysis.host.values import Code, Constant, Operation, Value
from regfix.analysis.launch.launches import Launches, blocks, launches_of, observed
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.kernel_names import stated_facts
from regfix.semantic.prototypes import is_specialised
from regfix.semantic.types import Kind
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import field, template_parameters

MOST_THREADS = 1024
# One term for each dimension, in the order that they are written.
Shape = tuple[Term, ...]
_NO_LARGEST = "its launches have no one largest block size that can be named where it is defined"
_STATE_IT = "`block-size` in regfix.toml, or --block-size, would state it"


@dataclass(frozen=True)
class BlockBound:
    """No launch, in any build, has more threads a block."""

    # In this build; the largest over a template's instantiations.
    value: int
    # A constant expression that is valid at the kernel's definition.
    text: str
    is_one_dimensional: bool
    # False where `text` has another value in another build or instantiation.
    is_fixed: bool = True
    # The user's word for it, rather than a proof.
    is_stated: bool = False

    @property
    def operand(self) -> str:
        is_plain = self.text.replace("::", "").isidentifier() or self.text.isdigit()
        return self.text if is_plain else f"({self.text})"


@derived
def block_bound(kernel: Function) -> BlockBound | Unknown:
    bound, seen = _proven_or_stated(kernel), observed(kernel)
    if isinstance(bound, BlockBound) and seen and seen.most_threads > bound.value:
        return Unknown(f"the run had blocks of {seen.most_threads} threads, not {bound.value}")
    return bound


def _proven_or_stated(kernel: Function) -> BlockBound | Unknown:
    """A proof comes before the user's word, which no launch in sight may contradict."""
    if is_specialised(kernel):
        return Unknown("a template's bound also holds for its explicit specialisations")
    proven = _launches(kernel).gap or _bound_in_sight(kernel)
    if isinstance(proven, BlockBound):
        return proven
    if not (stated := stated_facts(kernel).block_size):
        return proven if "regfix.toml" in proven.reason else Unknown(f"{proven}; {_STATE_IT}")
    for launch, total in known_blocks(kernel):
        if total.value > stated and (total.is_exact or total.value <= MOST_THREADS):
            return Unknown(
                f"the launch at {launch.site.where} may have {total.value} threads a block,"
                f" more than the stated {stated}"
            )
    return BlockBound(stated, str(stated), is_one_dimensional=False, is_stated=True)


def likely_bound(kernel: Function) -> BlockBound | None:
    """The bound of the launches in sight, or else of those that ran. There may be others."""
    found, seen = _bound_in_sight(kernel), observed(kernel)
    if isinstance(found, BlockBound) and not (seen and seen.most_threads > found.value):
        return found
    if seen and not is_specialised(kernel):
        return BlockBound(seen.most_threads, str(seen.most_threads), is_one_dimensional=False)
    return None


def block_assumption(kernel: Function, threads: str, why: Unknown) -> str:
    seen = observed(kernel)
    evidence = f"; {seen.occasion}, none had more than {seen.most_threads}" if seen else ""
    return f"no block has more than {threads} threads (not proven: {why.reason}{evidence})"


def known_blocks(kernel: Function) -> Iterator[tuple[Launch, Term]]:
    """The threads of a block, for each launch in sight where they are known."""
    return ((launch, product_of(shape)) for launch, shape in known_shapes(kernel))


def known_shapes(kernel: Function) -> Iterator[tuple[Launch, Shape]]:
    for launch in _launches(kernel).seen:
        with suppress(Unknown):
            yield from ((launch, shape) for shape in shapes_of([launch], by_number))


def block_shapes(kernel: Function) -> list[Shape] | Unknown:
    """Every shape that any launch may give it, in any build."""
    launches, name = _launches(kernel), partial(named_term, kernel)
    try:
        return launches.gap or shapes_of(launches.seen, name)
    except Unknown as unknown:
        return unknown


def shapes_of(launches: list[Launch], name: Namer, *, of_grid: bool = False) -> list[Shape]:
    found: list[Shape] = []
    for launch in launches:
        try:
            if (size := launch.grid if of_grid else launch.block) is None:
                raise Unknown("it has no `nd_range`")
            found += Bounds(name).together(size, dict(launch.facts))
        except Unknown as unknown:
            reason = f"the block size of the launch at {launch.site.where} is not known: {unknown}"
            raise Unknown(reason) from None
    return list(dict.fromkeys(found))


def by_number(constant: Constant) -> Term:
    """As it is in the build at hand."""
    return replace(Term.number(constant.number or 0), is_fixed=not constant.is_open)


def _launches(kernel: Function) -> Launches:
    return launches_of(kernel, blocks, lambda found: isinstance(_bound(kernel, found), BlockBound))


@derived
def _bound_in_sight(kernel: Function) -> BlockBound | Unknown:
    return _bound(kernel, _launches(kernel))


def _bound(kernel: Function, launches: Launches) -> BlockBound | Unknown:
    if bound := _in_template_terms(kernel, launches.seen):
        return bound
    try:
        by_build = [shapes_of(seen, partial(named_term, kernel)) for seen in launches.by_build]
    except Unknown as unknown:
        return unknown
    shapes = [shape for each in by_build for shape in each]
    if not any(product_of(shape).value for shape in shapes):
        return Unknown("nothing in sight gives its block size a value")
    tops = [largest(map(product_of, each)) if each else Term.number(0) for each in by_build]
    if not (top := _over_builds(kernel, tops)):
        return Unknown(_NO_LARGEST)
    if top.value > MOST_THREADS:
        return Unknown(f"its block size is only known to be at most {top.value}")
    return BlockBound(top.value, top.text, _are_flat(kernel, shapes), top.is_fixed)


def _over_builds(kernel: Function, tops: list[Term | None]) -> Term | None:
    """A name serves if every build has the same one."""
    found = [top for top in tops if top]
    if len(found) < len(tops):
        return None
    if len({top.text for top in found}) == 1:
        is_same = len({top.value for top in found}) == 1
        return replace(found[0], is_fixed=found[0].is_fixed and is_same)
    if not all(is_always_declared(kernel, top.text) for top in found if top.is_open):
        return None
    return largest(top if top.is_open else Term.number(top.value) for top in found)


def _in_template_terms(kernel: Function, launches: list[Launch]) -> BlockBound | None:
    """One expression in the kernel's own template parameters that every launch agrees on."""
    parameters = template_parameters(kernel.template)
    values = [(name, node) for name, node in parameters if "type_param" not in node.type]
    names = [name for name, _ in values] * all(field(node, "declarator") for _, node in values)
    if not names or not launches or any("variadic" in node.type for _, node in parameters):
        return None
    shapes = []
    for launch in launches:
        given = zip(names, _value_arguments(launch.kernel), strict=False)
        own = {_source_of(value): name for name, value in given if value.fixed not in (0, 1)}

        def name(constant: Constant, own: dict[object, str] = own) -> Term | None:
            if (parameter := own.get(_source_of(constant))) is None:
                return named_term(kernel, constant)
            return Term(constant.number or 0, parameter, is_fixed=False)

        try:
            shapes += shapes_of([launch], name)
        except Unknown:
            return None
    totals = [product_of(shape) for shape in shapes]
    texts, value = {total.text for total in totals}, max((t.value for t in totals), default=0)
    if len(texts) != 1 or not 0 < value <= MOST_THREADS:
        return None
    bound = BlockBound(value, texts.pop(), _are_flat(kernel, shapes), is_fixed=False)
    return None if set(names).isdisjoint(re.findall(r"[\w:]+", bound.text)) else bound


def _value_arguments(kernel: Value) -> tuple[Value, ...]:
    """None where a number within a type, as in `k<Tile<8>, 4>`, is listed among them."""
    if not isinstance(kernel, Code) or not kernel.symbol:
        return ()
    actual = [each for each in kernel.symbol.arguments if each is not None]
    is_aligned = [each.number for each in kernel.arguments] == actual[: len(kernel.arguments)]
    # An enumeration may be scoped, and then it is no number.
    given = zip(kernel.arguments, kernel.site.node.children, strict=True)
    numbers = tuple(Value() if node.type.kind is Kind.ENUM else value for value, node in given)
    return numbers if is_aligned else ()


def _source_of(value: Value) -> object:
    """Equal for constants that are equal in every build."""
    if isinstance(value, Constant) and value.is_open:
        return value.site.body, value.site.text, value.number
    return value if isinstance(value, Operation) and value.is_open else value.fixed


def _are_flat(kernel: Function, shapes: list[Shape]) -> bool:
    if kernel.program.language.has_work_groups:
        return all(len(shape) == 1 for shape in shapes)
    return all(axis.text == "1" for shape in shapes for axis in shape[1:])
