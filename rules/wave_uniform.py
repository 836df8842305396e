"""On AMD, a value that all lanes of a wave share is kept in vector registers.

The compiler takes whatever comes from `threadIdx` to differ between lanes. So a wave's number, and
all that is computed or loaded with it, takes a VGPR. `readfirstlane` makes it a scalar, and the
rest follows it into SGPRs.

```cpp
const int wave = threadIdx.x / 64;
```

becomes

```cpp
// The same for the whole wave, so it can be kept in an SGPR.
const int wave = __builtin_amdgcn_readfirstlane(threadIdx.x / 64);
```

It takes `threadIdx.x`, or an index into the grid that is built on it, divided by `warpSize` or by
a multiple of 64, which suits waves of 32 too. It also takes `threadIdx.y` and `threadIdx.z` where
each row of a block is whole waves.

**Safe** where the [launches](../launches.md) show that no wave straddles two values: a block's
`x` is a multiple of 64, or, for `threadIdx.x` alone, the block has one row. **Unsafe** where
their shape is unknown, and silent where one in sight has another shape.

Only AMD's compiler has the builtin. So it is written behind a macro if the file has a target of
another vendor, is not HIP, or it or its headers test for CUDA.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.flow.indices import expanded, grid_variable, is_grid_index, operation
from regfix.analysis.host.terms import Term
from regfix.analysis.launch.block_bound import Shape, block_shapes, known_shapes
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite.context import is_for_amd_alone, vendors, wants_registers
from regfix.rewrite.headings import fresh_macro, guarded_macro, projects_macro
from regfix.rewrite.lines import comment_above, statement_holding
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.call_graph import every_kernel_running
from regfix.semantic.function import Function, Role
from regfix.semantic.kinds import Op
from regfix.semantic.macro_arguments import in_macro_argument
from regfix.semantic.queries import constant_value, is_deduced, resolved, type_of
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import INT, UNSIGNED
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Edit
from regfix.source.syntax import compact, field, walk, with_parentheses

_WHY = "The same for the whole wave, so it can be kept in an SGPR."
_BUILTIN = "__builtin_amdgcn_readfirstlane"
_WAVE, _WAVE_BITS = 64, 6
_UNEVALUATED = ("decltype", "sizeof_expression", "lambda_expression")
_MOST_SITES = 12


@dataclass(frozen=True)
class _Site:
    node: Node
    # It is uniform only where a row is whole waves, and not in every block of one row.
    needs_rows: bool

    def is_uniform_in(self, shape: Shape) -> bool:
        """In the build that the shape was read from."""
        x, *others = shape
        is_flat = all(axis.value == 1 for axis in others)
        return (x.is_exact and x.value % _WAVE == 0) or (is_flat and not self.needs_rows)

    def is_proven_in(self, shape: Shape) -> bool:
        x, *others = (axis if axis.is_fixed else Term(0, "", is_exact=False) for axis in shape)
        return self.is_uniform_in((x, *others))


@rule("wave-uniform", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    is_amd = Vendor.AMD in vendors(context, function)
    if not is_amd or function.program.dialect is Dialect.SYCL or not wants_registers(context):
        return
    sites = list(itertools.islice(_sites(function), _MOST_SITES))
    kernels = every_kernel_running(function) if sites else None
    if not kernels or any(kernel.role is not Role.KERNEL for kernel in kernels):
        return
    for site in sites:
        seen = (shape for kernel in kernels for _, shape in known_shapes(kernel))
        if any(shape[0].is_exact and not site.is_uniform_in(shape) for shape in seen):
            continue
        assumption = next(filter(None, (_assumption(kernel, site) for kernel in kernels)), None)
        forms = (False, True) if is_for_amd_alone(function, context) else (True,)
        fixes = tuple(_fix(function, site, assumption, in_macro=each) for each in forms)
        message = f"`{compact(site.node)}` is the same across a wave, but takes a VGPR"
        yield Finding(function.file.span(site.node), message, fixes)


def _sites(function: Function) -> Iterator[_Site]:
    if "constexpr" in function.specifiers or _BUILTIN in function.names_used:
        return
    for node in walk(function.body, skip=_UNEVALUATED):
        if node.type == "binary_expression":
            needs_rows = _quotient(function, node)
        elif node.type == "field_expression" and _initialized(function, node):
            is_row = grid_variable(function, node) in ("threadIdx.y", "threadIdx.z")
            needs_rows = True if is_row else None
        else:
            continue
        if needs_rows is not None and not in_macro_argument(function, node):
            type_ = type_of(function, node)
            if type_ and type_.unqualified in (INT, UNSIGNED):
                yield _Site(node, needs_rows)


def _quotient(function: Function, node: Node) -> bool | None:
    """Whether it needs rows of whole waves; None unless it is a lane's index over whole waves."""
    if not (parts := operation(function, node)):
        return None
    sign, index, divisor = parts
    value = constant_value(function, divisor) if sign in ("/", ">>") else None
    if sign == "/":
        is_whole = _is_waves(value) or _is_wave_size(function, divisor)
    else:
        is_whole = isinstance(value, int) and _WAVE_BITS <= value < 32
    if not is_whole or not is_grid_index(function, index):
        return None
    terms = list(_operands(function, index, "+"))
    others = [term for term in terms if grid_variable(function, term) != "threadIdx.x"]
    needs = [_whole_waves(function, term) for term in others]
    return any(needs) if len(others) == len(terms) - 1 and None not in needs else None


def _whole_waves(function: Function, term: Node) -> bool | None:
    """As `_quotient`, for a product that is to be a multiple of a wave, and the same across one."""
    factors = list(_operands(function, term, "*"))
    parts = [part for factor in factors for part in _operands(function, factor, "+*")]
    named = {grid_variable(function, part) for part in parts}
    if "threadIdx.x" in named:
        return None
    if any(_is_waves(constant_value(function, factor)) for factor in factors):
        return not named.isdisjoint(("threadIdx.y", "threadIdx.z"))
    return True if any(grid_variable(function, f) == "blockDim.x" for f in factors) else None


def _operands(function: Function, node: Node, signs: str) -> Iterator[Node]:
    node = expanded(function, node)
    parts = operation(function, node) if constant_value(function, node) is None else None
    if parts and parts[0] in signs:
        yield from (each for part in parts[1:] for each in _operands(function, part, signs))
    else:
        yield node


def _is_waves(value: int | float | None) -> bool:
    return isinstance(value, int) and value > 0 and value % _WAVE == 0


def _is_wave_size(function: Function, node: Node) -> bool:
    found = [each for _, root in resolved(function, node) for each in root.walk()]
    named = [each.named for each in found if each.op is Op.NAME]
    is_named = bool(named) and all(s.is_library and s.qualified == "warpSize" for s in named)
    return is_named and compact(node) == "warpSize"


def _assumption(kernel: Function, site: _Site) -> str | None:
    shapes = block_shapes(kernel)
    if not isinstance(shapes, Unknown) and shapes and all(map(site.is_proven_in, shapes)):
        return None
    why = shapes.reason if isinstance(shapes, Unknown) else "its block's size is no constant"
    flat = "" if site.needs_rows else ", or the block has one row"
    return f"in `{kernel.name}`, `blockDim.x` is a multiple of {_WAVE}{flat} (not proven: {why})"


def _initialized(function: Function, node: Node) -> Variable | None:
    """The variable whose whole value this is."""
    parent = with_parentheses(node).parent
    is_value = parent is not None and parent.type == "init_declarator"
    return symbols_of(function).resolve(field(parent, "declarator")) if is_value else None


def _fix(function: Function, site: _Site, assumption: str | None, *, in_macro: bool) -> Fix:
    span, name, edits = function.file.span(site.node), _BUILTIN, []
    program, file, bodies = function.program, function.file, (f"{_BUILTIN}(x)", "(x)")
    if in_macro and not (name := projects_macro(program, file, site.node, *bodies) or ""):
        name = fresh_macro(program, "WAVE_UNIFORM")
        edits.append(guarded_macro(file, site.node, ["defined(__AMDGCN__)"], f"{name}(x)", *bodies))
    opening, closing = f"{name}(", ")"
    if in_macro and "," in compact(site.node):
        opening, closing = f"{name}((", "))"
    # The builtin gives an `int`, which every such value fits.
    type_, given = type_of(function, site.node), _initialized(function, site.node)
    if type_ and not type_.signed and (given is None or is_deduced(function, given)):
        opening, closing = f"unsigned({opening}", f"{closing})"
    edits.append(Edit.replace(span, opening.encode(), span, closing.encode()))
    if not in_macro:
        edits += comment_above(file, statement_holding(site.node), _WHY)
    summary = f"make `{compact(site.node)}` a scalar with `readfirstlane`"
    promise, bundles = 0.3 if in_macro else 0.6, (f"all {name}",)
    return Fix(summary, tuple(edits), assumption, promise=promise, bundles=bundles)
