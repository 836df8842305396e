"""Ordinary statements, and the ways in which C++ hides a dependence between them."""

from support.random_kernels.body import LENGTH, READABLE, WRITABLE

MAX_DEPTH = 3
_WEIGHTS = {}
_MEETINGS = """
struct Meet@ { __device__ void operator()() const { __syncthreads(); } };
struct Phase@ { __device__ ~Phase@() { __syncthreads(); } };"""


def statement(weight):
    """Registers a function that writes some lines into a body."""

    def register(write):
        _WEIGHTS[write] = weight
        return write

    return register


def write_statements(body, least, most):
    count = body.rng.randint(least, most)
    if len(body.scopes) > MAX_DEPTH:
        writers = [assignment] * min(count, 1)
    else:
        writers = body.rng.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=count)
    for write in writers:
        write(body)


@statement(22)
def definition(body):
    body.define(body.value())


@statement(5)
def integer_definition(body):
    body.define(body.integer(), "int")


@statement(16)
def assignment(body):
    value = body.value()
    body.emit(f"{body.place()} {body.pick('=', '=', '+=', '-=')} {value};")


@statement(3)
def integer_update(body):
    value, name = body.integer(), body.target("int", "counts[base]")
    body.emit(body.pick(f"{name} = {value};", f"++{name};", f"BUMP({name});"))


@statement(3)
def declarators(body):
    first, second = body.fresh(), body.fresh()
    if body.chance(0.5):
        body.emit(f"{body.real} {first} = {body.value(1)}, {second} = {first} - {body.atom()};")
    else:
        body.emit(f"{body.real} {first}, {second};")
        body.emit(f"{first} = {body.value(1)}; {second} = {body.value(1)};")
    body.add(first, "real")
    body.add(second, "real")


@statement(3)
def reused_temporary(body):
    name = body.fresh()
    body.emit(f"{body.real} {name};")
    for _ in range(body.rng.randint(2, 3)):
        body.emit(f"{name} = {body.value()};")
        body.emit(f"{body.place()} += {name} * {body.atom()};")
    body.add(name, "real")


@statement(2)
def reference(body):
    name = body.fresh("r")
    body.emit(f"{body.real} &{name} = {body.place()};")
    body.add(name, "real")


@statement(1.5)
def pointer_to_scalar(body):
    name = body.fresh("q")
    body.emit(f"{body.real} *{name} = &{body.place()};")
    body.add(f"(*{name})", "real")


@statement(2)
def pointer_to_row(body):
    name, row = body.fresh("q"), f"{body.pick(*WRITABLE)} + base"
    start = body.pick(row, body.target("array", row), f"t & 1 ? aux + base : {row}")
    body.emit(f"{body.real} *{name} = {start};")
    body.add(name, "array")


@statement(4)
def writing_call(body):
    name = body.pick("damp", "poke", "advance")
    argument = body.value(1)
    if name == "advance":
        body.define(f"{body.helper(name)}({body.target('int', 'counts[base]')})")
    else:
        body.emit(f"{body.helper(name)}({'&' * (name == 'poke')}{body.place()}, {argument});")


@statement(2)
def writing_macro(body):
    value = body.value(1)
    body.emit(body.pick(f"PUT({body.index()}, {value});", f"TALLY({value});"))


@statement(1)
def closure(body):
    name, value = body.fresh("f"), body.atom()
    body.emit(f"auto {name} = [&]() {{ return {body.target()} += {value}; }};")
    write_statements(body, 1, 2)
    body.define(f"{name}()")


@statement(1)
def atomic(body):
    body.define(f"atomicAdd(&counts[base], {body.read('int', '1')} & 3)", "int")


@statement(1)
def nested_write(body):
    body.define(f"counts[base + ({body.target('int', 'counts[base]')}++ & 1) + 1]", "int")


@statement(6)
def branch(body):
    with body.block(f"if ({body.condition()}) {{"):
        write_statements(body, 1, 3)
    if body.chance(0.4):
        with body.block("else {"):
            write_statements(body, 1, 2)


@statement(3)
def bare_branch(body):
    body.emit(f"if ({body.condition()}) {body.place()} = {body.value(1)};")


@statement(1)
def scope(body):
    with body.block("{", divergent=False):
        write_statements(body, 2, 3)


@statement(6)
def loop(body):
    name = body.fresh("i")
    uniform = body.chance(0.75)
    trips = body.pick(2, 3, LENGTH, 8, "n", "n - 3") if uniform else "(t & 3)"
    form = body.pick("for", "for", "for", "down", "while", "do", "macro")
    if form in ("while", "do"):
        body.emit(f"int {name} = 0;")
    elif body.chance(0.2):
        body.emit(body.pick("#pragma unroll", "#pragma unroll 2"))
    opening, closing = {
        "for": (f"for (int {name} = 0; {name} < {trips}; ++{name}) {{", "}"),
        "macro": (f"EACH({name}, {trips}) {{", "}"),
        "down": (f"for (int {name} = {trips}; {name} > 0; {name} -= 2) {{", "}"),
        "while": (f"while ({name}++ < {trips}) {{", "}"),
        "do": ("do {", f"}} while (++{name} < {trips});"),
    }[form]
    with body.block(opening, closing, divergent=not uniform, loop=True):
        body.add(name, "int", writable=False)
        write_statements(body, 1, 3)


@statement(3)
def jump(body):
    if not body.cooperative:
        leave = body.pick("break", "continue") if body.in_loop else "return"
        condition = body.condition() if body.in_loop else "t == 2"
        body.emit(body.pick(f"if ({condition}) {leave};", "LEAVE_IF(t == 1);"))


@statement(0.7)
def switch(body):
    body.emit(f"switch (({body.read('int', 'n')} + t) & 3) {{")
    for label in ("case 0", "case 1", "default"):
        body.emit(f"{label}: {body.place()} += {body.value(1)};{body.pick(' break;', '')}")
    body.emit("}")


@statement(0.7)
def goto(body):
    label, count = body.fresh("again"), body.fresh("i")
    body.emit(f"int {count} = 0;")
    with body.block(f"{label}: {{"):
        write_statements(body, 1, 2)
    body.emit(f"if (++{count} < 2) goto {label};")


@statement(1.5)
def conditional_compilation(body):
    """The CPU run defines LATE_OPTION, though the rules do not see it defined."""
    body.emit(body.pick("#ifdef LATE_OPTION", "#ifndef LATE_OPTION"))
    assignment(body)
    if body.chance(0.3):
        body.emit("#else")
        assignment(body)
    body.emit("#endif")


@statement(9)
def exchange(body):
    if not body.cooperative or body.divergent:
        return
    memory = body.pick("shared", "shared", "global", "warp")
    if memory == "warp":
        shuffle = "__shfl_xor(" if body.hip else "__shfl_xor_sync(~0u, "
        body.define(f"{shuffle}{body.read('real', 'total')}, 1)")
        return
    if memory == "shared":
        tile = body.fresh("tile")
        body.emit(f"__shared__ {body.real} {tile}[64];")
        mine, theirs = f"{tile}[t]", f"{tile}[t ^ 1]"
    else:
        buffer = body.pick(*WRITABLE)
        body.exchanged.add(buffer)
        mine, theirs = f"{buffer}[base]", f"{buffer}[base ^ ROW]"
    body.emit(f"{mine} = {body.value(1)};")
    _barrier(body)
    body.define(theirs)
    _barrier(body)
    body.emit(f"{mine} = {body.element(READABLE)};")


def _barrier(body):
    form = body.pick("plain", "plain", "macro", "helper", "object")
    if form == "object":
        body.declare(_MEETINGS)
        body.emit(body.spell(body.pick("Meet@{}();", "{ Phase@ phase; }")))
        return
    name = {"plain": "__syncthreads", "macro": "SYNC"}.get(form) or body.helper("wait")
    body.emit(f"{name}();")
