"""Computes the sine and cosine of one angle in one call.

Most of the work in `sin` and `cos` is reducing the angle, with a slow path for large ones that
holds many registers. Compilers inline all of it for each call; `sincos` does it once.

```cuda
return make_double2(r * cos(phi), r * sin(phi));
```

```cuda
double sin_phi, cos_phi;
sincos(phi, &sin_phi, &cos_phi);
return make_double2(r * cos_phi, r * sin_phi);
```

It pairs `sin` with `cos`, `sinpi` with `cospi` and `__sinf` with `__cosf`, in either precision,
within a statement or across the statements of a block. Every further call for the same angle reuses
the result. `__sinf` and `__cosf` are single instructions, so they are tried only where a compiler
measures the change, or when `--select` names this rule.

**Safe** where the functions are the library's, both work in the same precision, and nothing
between them can change the angle. In a helper, a store through another pointer cannot if all its
callers give the two different local arrays. Host code gets the C library's `sincos`.

HIP has no `sincos` for `float`, so where a typedef or a template chooses the precision, `sizeof`
picks the function, unless nvcc alone builds the file and has measured it. That reads badly, so it
is a **trade**. Calls in the body or arguments of a macro are left alone.

In SYCL, `sin` and `cos` become `s = sycl::sincos(x, &c)`.
"""

import re
from collections.abc import Iterator

from regfix.analysis.numerics.precision import written_type
from regfix.dialects.sycl import SYCL
from regfix.rewrite import hoisting
from regfix.rewrite.hoisting import Pieces
from regfix.rewrite.lines import line_break
from regfix.rewrite.math_calls import is_for_nvcc_alone
from regfix.rewrite.names import Names, words_for
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.syntax import compact, field, text

from .angles import Angle, nominees, quoted, shared_angles, shared_message
from .results import holder_of, target_of

_LONGEST_NAME = 12
_ONE_WORD = re.compile(r"(?!cosine)(?:sin|cos)[a-z]{3,}\d*")
# As in `sin ( x )`, which the new call follows.
_SPACED = re.compile(rb" ?\(( ?)\Z")
_UNNAMED = "its precision differs between builds, so the call needs `sizeof` or `decltype`"


@rule("sincos", __doc__, quick=True, nominate=nominees)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if "constexpr" in function.specifiers:
        return
    is_wanted = bool(context.measurements) or "sincos" in context.settings.select
    angles = [a for a in shared_angles(function) if is_wanted or not a.joint.startswith("__")]
    names = Names(function)
    # A header may be shared with a HIP build, and only a compiler shows that the overload is there.
    is_own_file = function.file.path == function.program.unit.path
    is_overloaded = bool(context.measurements) and is_own_file and is_for_nvcc_alone(function)
    for cluster in _clusters(angles):
        edits = [_edits(function, angle, names, is_overloaded) for angle in cluster]
        if not all(edits):
            continue
        values = [angle.value for angle in cluster]
        statements = [statement for angle in cluster for statement in angle.statements]
        is_plain = all(_is_plain(function, angle, is_overloaded) for angle in cluster)
        fix = Fix(
            f"compute the sine and cosine of {quoted(values)} with `{cluster[0].joint}`",
            tuple(edit for each in edits for edit in each or ()),
            caveat="the last bits of the results can change",
            claims=tuple(map(function.file.span, statements)),
            cost=None if is_plain else _UNNAMED,
            blind=is_plain,
            promise=0.2 if cluster[0].joint.startswith("__") else 0.8,
            saves_arithmetic=True,
            bundles=("all",),
        )
        message = shared_message(values)
        yield Finding(function.file.span(cluster[0].calls[0].node), message, (fix,))


def _clusters(angles: list[Angle]) -> list[list[Angle]]:
    """Fixes that claim the same statement are never combined, so those angles share one."""
    cluster_of = [[index] for index in range(len(angles))]
    claims = sorted((s.byte_range, i) for i, angle in enumerate(angles) for s in angle.statements)
    end, holder = 0, 0
    for (start, stop), index in claims:
        if start < end and cluster_of[index] is not cluster_of[holder]:
            joined = sorted(cluster_of[holder] + cluster_of[index])
            for member in joined:
                cluster_of[member] = joined
        end, holder = max((end, holder), (stop, index))
    return [[angles[i] for i in each] for first, each in enumerate(cluster_of) if each[0] == first]


def _is_plain(function: Function, angle: Angle, is_overloaded: bool) -> bool:
    """Whether the source has a name for the results' type, and one function serves."""
    has_overloads = is_overloaded or angle.joint.startswith(SYCL)
    return bool(angle.precision or (has_overloads and written_type(function, angle.value)))


def _edits(
    function: Function, angle: Angle, names: Names, is_overloaded: bool
) -> tuple[Edit, ...] | None:
    if merged := _merged_statements(function, angle):
        return (merged,)
    file, statement = function.file, angle.statements[0]
    words = words_for(angle.value)
    is_long = angle.value.type == "binary_expression" and len("_".join(words)) > _LONGEST_NAME
    words = words if words and not is_long else ["angle"]
    braces = hoisting.braces_for_case(function, statement)
    case = statement.parent if braces else None
    holders = {each: holder_of(function, angle, each) for each in ("sin", "cos")}
    # `sintheta` goes with `costheta`. No other rule makes a name of one word.
    stems = [held.name[3:] for held in holders.values() if held and _ONE_WORD.fullmatch(held.name)]
    stems += words * _is_run_together(function, words)
    sine, cosine = (
        held.name.encode() if held else names.fresh(*wanted, before=statement, within=case)
        for each, held in holders.items()
        for wanted in [[each + stems[0]] if stems else [each, *words]]
    )
    deduced = f"decltype({compact(angle.calls[0].node)})"
    type_ = (angle.precision or written_type(function, angle.value) or deduced).encode()
    call = _call(function, angle, sine, cosine, is_overloaded)
    lines = [(b"%s %s, %s;" % (type_, sine, cosine),), *call]
    braced = hoisting.is_unbraced_body(statement)
    added = hoisting.put_before(function, statement, lines, braced=braced, until=statement.end_byte)
    dropped = [layout.own_lines(file, held.declaration) for held in holders.values() if held]
    uses = {file.span(call.node): sine if "sin" in call.name else cosine for call in angle.calls}
    changes = [Edit.replace(lines) for lines in dropped if lines]
    changes += [
        Edit.replace(span, name)
        for span, name in uses.items()
        if not any(lines and lines.contains(span) for lines in dropped)
    ]
    return added and (*braces, *added, *changes)


def _is_run_together(function: Function, words: list[str]) -> bool:
    """Whether other functions of the file have names like `sintheta` for such an angle."""
    names = [each + words[0] for each in ("sin", "cos")]
    is_free = len(words) == 1 and function.names_used.isdisjoint(names)
    return is_free and all(_ONE_WORD.fullmatch(n) and function.file.words(n) for n in names)


def _call(
    function: Function, angle: Angle, sine: bytes, cosine: bytes, is_overloaded: bool = False
) -> list[Pieces]:
    file, joint = function.file, angle.joint.encode()
    # As plain text, since the call that it stands in is replaced.
    node = angle.calls[0].arguments[0]
    value = file.data[node.start_byte : node.end_byte]
    call = angle.calls[0].node
    spaces = _SPACED.search(file.data, call.start_byte, node.start_byte)
    opening, closing = (spaces[0], spaces[1] + b");") if spaces else (b"(", b");")
    head = joint + opening + value
    if angle.joint.startswith(SYCL):
        return [(b"%s = %s, &%s%s" % (sine, head, cosine, closing),)]
    if angle.precision or is_overloaded:
        return [(b"%s, &%s, &%s%s" % (head, sine, cosine, closing),)]
    given = b"(%s, (%s *)&%s, (%s *)&%s);"
    single, double = (given % (value, each, sine, each, cosine) for each in (b"float", b"double"))
    test = b"if (sizeof(%s) == sizeof(float)) " % sine
    return [(test, joint, b"f", single), (b"else ", joint, double)]


def _merged_statements(function: Function, angle: Angle) -> Edit | None:
    """Turns `s = sin(x); c = cos(x);`, or such declarations, into a call that sets both."""
    file, statements = function.file, angle.statements
    first, second = statements[0], statements[-1]
    if len(angle.calls) != 2 or not angle.precision or hoisting.is_unbraced_body(first):
        return None
    sine_first = sorted(angle.calls, key=lambda call: "cos" in call.name)
    targets = [target_of(function, call, angle) for call in sine_first]
    sine, cosine = (text(target).encode() for target in targets)
    whole = Span(file.path, first.start_byte, second.end_byte)
    written = file.data[whole.start : whole.end]
    is_adjacent = second in (first, first.next_named_sibling)
    is_bare = is_adjacent and written == file.code[whole.start : whole.end]
    if not all(targets) or sine == cosine or first.type != second.type or not is_bare:
        return None
    if file.decorations_in(file.start_of(first), whole.end):
        return None
    (call,) = _call(function, angle, sine, cosine)
    if first.type != "declaration":
        return Edit.replace(whole, *call)
    gap = line_break(file, whole.start)
    declared = b"%s %s, %s;" % (compact(field(first, "type")).encode(), sine, cosine)
    has_line = b"\n" in written or (first == second and layout.whole_lines(file, first))
    return Edit.replace(whole, declared, gap if has_line else b" ", *call)
