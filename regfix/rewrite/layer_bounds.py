"""Changes a launch layer's bound, where a launch gives it as a template argument."""

import re
from collections.abc import Iterator

from regfix.gpu.targets import Dialect
from regfix.semantic.function import Function
from regfix.semantic.launch_sites import LaunchSite, launch_sites
from regfix.semantic.queries import current_value
from regfix.source.edit import Edit
from regfix.source.syntax import field, find, holds, last_name, text

# Every kernel of the unit gets this bound in place of its own.
_OVERRIDES = {
    Dialect.CUDA: b"#undef __launch_bounds__\n"
    b"#define __launch_bounds__(...) __attribute__((launch_bounds(%d)))\n",
    Dialect.HIP: b"#include <hip/hip_runtime.h>\n#undef __launch_bounds__\n"
    b"#define __launch_bounds__(...) __attribute__((amdgpu_flat_work_group_size(1, %d)))\n",
}


def bound_edits(body: Function, old: int, new: int) -> tuple[Edit, ...]:
    """Empty unless every launch shows where its bound of `old` threads comes from."""
    sites = [site for site in launch_sites(body) if site.is_outermost]
    found = [next(_edits(body, site, old, b"%d" % new), None) for site in sites]
    return () if None in found else tuple(filter(None, found))


def overriding_edit(body: Function, new: int) -> Edit:
    """Only to measure with."""
    program = body.program
    start = 3 * program.project.read(program.unit.path).startswith(b"\xef\xbb\xbf")
    return Edit.insert(program.unit.path, start, _OVERRIDES[program.dialect] % new)


def _edits(body: Function, site: LaunchSite, old: int, new: bytes) -> Iterator[Edit]:
    file, first = site.host.file, site.handovers[0]
    lists = [
        each for each in find(site.call, "template_argument_list") if not holds(body.node, each)
    ]
    for argument in (each for listed in lists for each in listed.named_children):
        if text(argument) == str(old) or current_value(site.host, argument) == old:
            yield Edit.replace(file.span(argument), new)
    # The default of an argument's class, as in `Range<>`.
    for given in first.call.children:
        written, record = site.written(given), given.type.record
        spelled = ", ".join(each.spelling for each in record.arguments) if record else ""
        changed, count = re.subn(rf"\b{old}\b", new.decode(), spelled)
        empty = (each for each in lists if written and holds(written, each) and text(each) == "<>")
        if count == 1 and (listed := next(empty, None)):
            yield Edit.replace(file.span(listed), b"<%s>" % changed.encode())
    # The default of the function itself, or of an overload that it goes on to.
    name = last_name(callee := field(site.call, "function"))
    overload = re.search(rf"\d{first.callee.name}IL[ijlm]{old}E", first.kernel.mangled)
    is_first = first.callee.arguments[:1] == (old,) or overload
    if is_first and name and callee and name.end_byte == callee.end_byte and not body.macro_use:
        yield Edit.insert(file.path, name.end_byte, b"<%s>" % new)
