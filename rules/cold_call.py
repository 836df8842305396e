"""Keeps a rarely reached helper out of line, so that the common path does not pay for it.

Device functions are inlined by default. The compiler then hoists a helper's constants and
invariants into the kernel, and holds them there, even where the helper almost never runs.

```cpp
// Inlined, it would cost its callers registers.
__device__ __noinline__ double exact_root(double x) { ... }

if (fabs(residual) > tolerance) root = exact_root(x);
```

The fix is offered for a heavy helper that is called under a condition, from a loop or from several
places. It is safe, and withheld from a helper that synchronizes. The source does not show how
rarely a branch is taken, so it is a trade unless the branch is marked `[[unlikely]]` or
`__builtin_expect(..., 0)`.

`printf` and `assert` are calls too, whose arguments go through the stack. Removing them changes
what the kernel does, so they get advice only, and only where the kernel, compiled without them,
gains an occupancy step or halves its spills or scratch.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.loops import loops_around, loops_of, weight_of
from regfix.fix import Fix
from regfix.rewrite import attributes
from regfix.rewrite.context import listed, wants_registers
from regfix.rewrite.inlining import no_inline_edit
from regfix.rewrite.math_calls import written_calls
from regfix.rule import Context, Finding, rule
from regfix.semantic.call_graph import calls_to, reach
from regfix.semantic.function import Function, Role
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import as_built
from regfix.source.edit import Edit
from regfix.source.syntax import ancestors, callee_name, field, holds, text

# In operations.
_LIGHTEST, _HEAVY = 40, 300
_UNLIKELY = re.compile(r"__builtin_expect\s*\(.*,\s*(?:0|false)\s*\)|(?i:\bunlikely\b)", re.S)
_DIAGNOSTICS = ("printf", "assert")


@rule("cold-call", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if context.measurements and function in function.program.kernels:
        yield from _without_diagnostics(function)
    if function.role is Role.DEVICE and wants_registers(context) and function.name_node:
        fix = _out_of_line(function)
        if fix and (context.measurements or not fix.cost):
            message = f"`{function.name}` is inlined, so its callers hold registers for it"
            yield Finding(function.file.span(function.name_node), message, (fix,))


def _without_diagnostics(kernel: Function) -> Iterator[Finding]:
    calls = [
        (f, call)
        for f in reach(kernel)
        for call in written_calls(f, _DIAGNOSTICS)
        if _prints(f, call)
    ]
    if calls:
        spans = [function.file.span(call) for function, call in calls]
        names = listed(callee_name(call) for _, call in calls)
        message = f"a call takes registers even where it never runs; leaving out {names}"
        edits = tuple(Edit.replace(span, b"(void)0") for span in spans)
        yield Finding(spans[0], message, what_if=(edits,))


def _prints(function: Function, call: Node) -> bool:
    inside = (each.symbol for _, root in as_built(function, call) for each in root.walk())
    known = (function.program.language.behaviour(each) for each in inside if each)
    return any(each and Flag.SYNCHRONIZES in each.flags for each in known)


def _out_of_line(helper: Function) -> Fix | None:
    weight = sum(_weight(each) for each in reach(helper))
    seen = calls_to(helper) if weight >= _LIGHTEST else None
    on_device = (each for each in seen or () if each.caller.role is not Role.HOST)
    calls = list(dict.fromkeys((each.caller, each.written) for each in on_device if each.written))
    branches = [_branch_around(call) for _, call in calls]
    is_repeated = len(calls) > 1 or any(loops_around(caller, call) for caller, call in calls)
    if not calls or not (all(branches) or is_repeated):
        return None
    if effects_of(helper, helper.body).synchronizes or not (edit := no_inline_edit(helper)):
        return None
    is_rare = all(branch and _is_marked_unlikely(branch) for branch in branches)
    # What is passed by address goes to the stack.
    takes_addresses = any(parameter and parameter.shape for parameter in helper.parameters)
    promise = 0.5 if is_rare else 0.3 if all(branches) else 0.2
    return Fix(
        f"keep `{helper.name}` out of line",
        (*attributes.comment(helper, "Inlined, it would cost its callers registers."), edit),
        claims=(helper.file.span(helper.name_node or helper.body),),
        cost=None if is_rare else "a call is slower than inlined code wherever it is reached",
        promise=promise * min(0.5 + weight / _HEAVY, 1.0) * (0.6 if takes_addresses else 1.0),
    )


def _weight(function: Function) -> int:
    outermost = (loop for loop in loops_of(function) if not loop.parent)
    return weight_of(function.body) + sum(loop.weight * loop.copies for loop in outermost)


def _branch_around(call: Node) -> Node | None:
    """The innermost branch that holds it, unless that is only a guard around most of the caller."""
    branch, inside = None, call
    for around in ancestors(call):
        condition = field(around, "condition")
        is_branch = around.type in ("if_statement", "conditional_expression", "switch_statement")
        if not branch and is_branch and condition and not holds(condition, call):
            branch = inside
        if around.type == "function_definition":
            size = branch.end_byte - branch.start_byte if branch else 0
            return branch if 2 * size < around.end_byte - around.start_byte else None
        inside = around
    return None


def _is_marked_unlikely(branch: Node) -> bool:
    test = branch.parent
    if test is None or field(test, "consequence") != branch:
        return False
    head = text(test)[: branch.start_byte - test.start_byte + len("[[unlikely]]")]
    return "!" not in head.partition("_")[0] and _UNLIKELY.search(head) is not None
