"""The code that the rules look for, and near misses.

Whatever a pattern declares joins the scope, so later statements make further near misses.
"""

from support.random_kernels.body import LENGTH, READABLE, WRITABLE
from support.random_kernels.statements import statement, write_statements

# Most kernels have one of these by turns, so that even a short run meets them all.
PATTERNS = []


def pattern(weight):
    def register(write):
        PATTERNS.append(statement(weight)(write))
        return write

    return register


@pattern(5)
def power(body):
    name = body.pick("pow", "pow", "powf", "std::pow")
    if body.chance(0.6):
        exponent = body.pick("2", "2", "2.0", "2.0f", "TWO", "1", "0", "5 / 2")
        base = body.pick(body.atom(), body.value(1), body.read("int", "t"), f"-{body.atom()}")
    else:
        # With so few bits in the base, every product is exact and no rounding need be allowed for.
        exponent = body.pick("3", "4", "3.0", "-1", "-2", "2.5", "n", "0.5")
        base = f"({body.real})0.25 * (({body.read('int', 't')} & 15) + 1)"
        base = body.define(base) if body.chance(0.5) else base
    call = f"{name}({base}, {exponent})"
    other = body.atom()
    body.define(body.pick(call, f"{other} - {call}", f"-{call} * 0.5", f"HALF({call})"))


@pattern(1.5)
def awkward_power(body):
    name, other = body.target(), body.element(("a", "b"))
    body.define(
        body.pick(
            f"pow({name} += 0.5, 2)",
            f"{name} / pow(fabs({other}) + 1, 2)",
            f"sqrt(fabs(pow({name}, 2) - pow({other}, 2)))",
            f"pow(pow({other}, 2) - 1, 2)",
            f"pow(atomicAdd(&counts[base], 1) & 7, 2) + sizeof(pow({name}, 2.0))",
        )
    )


@pattern(4)
def table(body):
    name, values = body.fresh("table"), [body.literal() for _ in range(LENGTH)]
    if body.chance(0.2):
        values[body.rng.randrange(LENGTH)] = f"({body.real}){body.atom()}"
    form = body.pick("const", "list", "list", "short", "stores", "stores", "loop")
    if form in ("const", "list", "short"):
        listed = ", ".join(values[:2] if form == "short" else values)
        body.emit(f"{'const ' * (form == 'const')}{body.real} {name}[{LENGTH}] = {{{listed}}};")
    else:
        body.emit(f"{body.real} {name}[{LENGTH}];")
        if form == "loop":
            if body.chance(0.5):
                body.emit("// A ramp.")
            body.emit(f"for (int k = 0; k < {LENGTH}; ++k) {name}[k] = k * {values[0]};")
        for at, value in enumerate(values if form == "stores" else ()):
            body.emit(f"{name}[{at}] = {value};")
    body.add(name, "array", writable=form != "const" and body.chance(0.5))
    body.define(f"{name}[t & {LENGTH - 1}]")
    if form != "const" and body.chance(0.3):
        body.emit(
            body.pick(
                f"if ({body.condition()}) {name}[{body.index()}] = {body.literal()};",
                f"{body.helper('poke')}({name}, {body.atom()});",
                f"BUMP({name}[1]);",
            )
        )
        body.define(f"{name}[(t + 1) & {LENGTH - 1}]")


@pattern(1)
def table_of_structs(body):
    name, body.spills = body.fresh("pairs"), True
    body.declare("struct Pair@ { int at; R weight; };")
    body.emit(body.spell(f"Pair@ {name}[2];"))
    for at in body.pick((0, 1), (0, 1), (1, 0), (0, 1, 0)):
        weight = body.literal() if body.chance(0.9) else f"({body.real}){body.atom()}"
        body.emit(f"{name}[{at}] = {{{body.rng.randrange(9)}, {weight}}};")
    if body.chance(0.2):
        body.emit(f"{name}[t & 1].at++;")
    body.define(f"{name}[t & 1].weight * {name}[n & 1].at")


@pattern(1)
def angle_behind_a_pointer(body):
    first, second = body.fresh("angles"), body.fresh("angles")
    body.emit(f"{body.real} {first}[1] = {{1}}, {second}[1] = {{2}};")
    other = body.pick(second, second, second, first, f"t & 1 ? {first} : {second}")
    body.define(f"{body.helper('turn')}({first}, {other})")
    body.define(f"{first}[0] - {second}[0]")


@pattern(4)
def sine_and_cosine(body):
    suffix = body.pick("", "", "f")
    first, second = body.rng.sample([f"sin{suffix}", f"cos{suffix}"], 2)
    name = body.target()
    angle = body.pick(name, name, f"2 * {name}", body.element(), body.read("int", "t") + " * 0.5")
    if body.chance(0.3):
        body.define(f"{first}({angle}) * {body.atom()} + {second}({angle})")
        return
    body.define(f"{first}({angle})")
    if body.chance(0.25):
        body.emit(f"{name} += 1;")
    write_statements(body, 0, 1)
    guard = f"if ({body.condition()}) " if body.chance(0.3) else ""
    second = second if body.chance(0.9) else second[:3] + ("" if suffix else "f")
    body.emit(f"{guard}total += {second}({angle});")


@pattern(4)
def indexed_array(body):
    name = body.fresh("bins")
    if body.chance(0.5):
        body.emit(f"{body.real} {name}[{LENGTH}] = {{{body.pick('', '0', '1, 2')}}};")
    else:
        body.emit(f"{body.real} {name}[{LENGTH}];")
        body.emit(f"for (int k = 0; k < {LENGTH}; ++k) {name}[k] = a[base + k];")
    slot = body.pick("(k + t) & 3", "counts[base + k] & 3", "k", "counts[base]++ & 3")
    update = body.pick(f" += {body.atom()}", "++", f" = {body.atom()}")
    body.emit(f"for (int k = 0; k < {body.pick('n', LENGTH)}; ++k) {name}[{slot}]{update};")
    body.add(name, "array")
    write_statements(body, 0, 2)
    body.emit(
        body.pick(
            f"for (int k = 0; k < {LENGTH}; ++k) total += k * {name}[k];",
            f"total += {name}[t & 3] + sizeof({name});",
            f"total += {body.helper('peek')}({name}, t & 3);",
            f"total += {name}[{name}[0] > 1 ? 2 : t & 1];",
        )
    )


@pattern(4)
def value_held_over_a_loop(body):
    operand = body.target()
    held = body.define(body.pick(f"{operand} * 3 + 1", body.element(), f"{operand} + p.scale"))
    body.emit(f"{body.place()} += {held};")
    index = body.fresh("i")
    header = f"for (int {index} = 0; {index} < n; ++{index}) {{"
    with body.block(header, divergent=False, loop=True):
        body.add(index, "int", writable=False)
        body.emit(f"total += {index} * ({operand} * p.scale + p.weights[1]);")
        write_statements(body, 1, 2)
    body.emit(f"{body.place()} -= {held};")


@pattern(0.5)
def values_needed_again(body):
    """Used before and after a peak, which may change what they came from."""
    body.spills = True
    step, wide = body.define("t + 1", "int"), body.fresh("wide")
    body.emit(f"size_t {wide} = threadIdx.x % 3;")
    table = " + ".join(f"p.weights[{wide} * 2 + {at}]" for at in range(3))
    loads = (table, f"b[base + {body.index()}]", body.element(WRITABLE))
    names = [body.define(value) for value in loads]
    names += [body.define(value, "int") for value in ("base + n", f"{step} * 3 + n")]
    body.emit(f"total += {' - '.join(names)};")
    peak = [body.define(f"{body.element()} * {body.literal()}") for _ in range(8)]
    body.emit(f"total += {' - '.join(peak)};")
    body.emit(f"for (int k = 0; k < {LENGTH}; ++k) out[base + k] += 1, aux[base + k] -= total;")
    if body.chance(0.5) and step == body.target("int"):
        body.emit(f"{step} += 2;")
    body.emit(f"total += {' + '.join(names)} + {step} + {table};")


@pattern(2)
def series(body):
    """Like statements on adjacent lines, which are used later, together or not."""
    buffer, names = body.pick(*READABLE), [body.fresh() for _ in range(3)]
    for at, name in enumerate(names):
        body.emit(f"{body.real} {name} = {buffer}[base + {at}] * 3;")
        body.add(name, "real")
    write_statements(body, 2, 4)
    body.emit(f"total += {' - '.join(body.rng.sample(names, body.pick(1, 3)))};")


@pattern(2)
def stencil(body):
    """Many loads, then their uses in another order."""
    names = [body.define(f"{body.element()} * {body.literal()}") for _ in range(6)]
    body.rng.shuffle(names)
    for left, right in zip(names[::2], names[1::2], strict=True):
        body.emit(f"{body.element(('out', 'aux'))} {body.pick('=', '+=')} {left} - {right};")


@pattern(3)
def struct_argument(body):
    form = body.pick("weigh", "weigh", "lookup", "spoil", "race", "index", "write")
    index = f"{body.read('int', 't')} & 7"
    if form == "index":
        body.define(f"p.weights[{index}]")
    elif form == "write":
        body.emit(f"{body.pick('p.scale', f'p.weights[{index}]')} += {body.atom()};")
    else:
        extra = ", p.scale" if form == "race" else ""
        body.define(f"{body.helper(form)}(p, {index}{extra})")


@pattern(2)
def wide_index(body):
    name, spelling = body.fresh("wide"), body.pick("size_t", "long long", "int64_t")
    value = body.pick(
        "threadIdx.x * 4 + 1",
        f"({spelling})threadIdx.x + 3",
        f"({spelling})threadIdx.x - 2",
        f"({spelling})threadIdx.x * 3000000000u",
        f"({spelling})blockIdx.x * blockDim.x + threadIdx.x",
        f"({spelling})n << 31",
    )
    body.emit(f"{spelling} {name} = {value};")
    scaled = body.pick(name, name, f"{name} * 7", f"{name} * 2000000000 / 7", f"({name} - 5)")
    body.define(body.pick(f"p.weights[{scaled} % 3 + 2]", f"a[base + {scaled} % 3 + 2]"))
    if body.chance(0.5):
        body.define(f"({name} {body.pick('/', '%')} {body.pick('n', 'blockDim.x')} - 2) * 0.5")
    if body.chance(0.5):
        limit = body.pick("3", "n", f"{name} % 3 + 2", "3 + (n - 4)")
        body.emit(f"for ({spelling} k = 0; k < {limit}; ++k) total += p.weights[k * 2 + 1];")


@pattern(1.5)
def cold_call(body):
    name = body.target()
    rare = body.pick("t == 3", "__builtin_expect(t == 3, 0)")
    body.emit(f"if ({rare}) {name} = {body.helper('refine')}({name});")


@pattern(2)
def copied_row(body):
    """Its source may be written before the copy's last use."""
    name, source = body.fresh("copy"), body.pick("a", "b", "b", "out", "p")
    if source == "p":
        body.emit(f"{body.pick('const ', '')}Params {name} = p;")
        element = f"{name}.weights[{{}}]"
    elif body.chance(0.5):
        body.declare("struct Record@ { R at[ROW]; };")
        body.emit(body.spell(f"Record@ {name} = *(const Record@ *)({source} + base);"))
        element = f"{name}.at[{{}}]"
    else:
        body.emit(f"{body.real} {name}[ROW];")
        body.emit(f"for (int k = 0; k < ROW; ++k) {name}[k] = {source}[base + k];")
        element = f"{name}[{{}}]"
    body.define(element.format(body.index()))
    if source == "p" and body.chance(0.4):
        body.emit("p.weights[1] += 1;")
    write_statements(body, 0, 2)
    body.emit(f"{body.place()} += {element.format(body.index())} + {element.format(1)};")


@pattern(2)
def loops_in_stages(body):
    """An array hands values on, and the loops may share more than that."""
    name, limit = body.fresh("stage"), body.pick("n", LENGTH - 1)

    def element(buffers=READABLE):
        return f"{body.pick(*buffers)}[base + {body.pick('k', 'k', 'k', 'k + 1', '2 - k', '0')}]"

    def stage(first):
        step = body.pick(f"total += {element()};", f"{element(WRITABLE)} += k;", "", "", "")
        header = f"for (int k = 0; k < {limit if body.chance(0.9) else 2}; ++k)"
        body.emit(f"{header} {{ {first} {step} }}")

    body.emit(f"{body.real} {name}[{LENGTH}] = {{}};")
    stage(f"{name}[k] = {element()} * {body.pick(body.literal(), body.atom())};")
    if body.chance(0.4):
        body.define(body.atom())
    if body.chance(0.4):
        stage(f"{name}[k] -= pow({element()}, 2);")
    stage(f"{body.pick(element(WRITABLE), body.target())} += {name}[k] * (k + 1);")


@pattern(1)
def wave_number(body):
    index = body.pick("threadIdx.x", "t", "(t + 1)", "(blockIdx.x * 64 + threadIdx.x)")
    for value in ("threadIdx.x / 64", f"{index} {body.pick('/ 64', '>> 6', '/ 2', '>> 1')}"):
        body.define(f"p.weights[{body.define(value, 'int')} & 7]")
