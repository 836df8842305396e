"""The host code of a random kernel: its buffers, its launches and its report."""

import re
from string import Template

from support.random_kernels.body import READABLE, WRITABLE
from support.random_kernels.host_idioms import BLOCK_SIZES, BUFFERS, HostIdiom

PARAMETERS = "const R *a, const R *b, R *out, R *aux, int *counts, Params p, int n"
FORWARDED = "a, b, out, aux, counts, p, n"
_ARRAYS = [*((name, "values") for name in READABLE), ("counts", "counts")]
_PLAIN = HostIdiom("LAUNCH(BLOCK@);")
_PING_PONG = HostIdiom(
    "for (int step = 0; step < 2; ++step) { LAUNCH(BLOCK@); std::swap(d_a, d_out); }"
)


def write_host(body, flat):
    """`run@` after what it needs, and the parameters that may have been given one buffer."""
    buffers = {name: f"d_{name}" for name in READABLE}
    view, pair = HostIdiom(""), ()
    if body.chance(0.5):
        written = body.pick(*WRITABLE)
        pair = written, body.pick(*(name for name in READABLE if name != written))
        view = _view(body, buffers, *pair)
    launch = _launches(body, flat, buffers, may_swap=not pair)
    statements = [view.statements, launch.statements]
    if body.chance(0.15):
        distinct = _arguments(f"d_{name}" for name in READABLE)
        statements.insert(body.pick(1, 2), _launch(body, body.pick("2", "64"), distinct))
    lines = "\n".join([*_allocations(), *statements, *_reports()]).splitlines()
    run = "static void run@() {\n" + "".join(f"  {line}\n" for line in lines if line) + "}\n"
    text = "\n".join(filter(None, [view.declarations, launch.declarations, run]))
    return re.sub(r"\bcuda(?=[A-Z])", "hip", text) if body.hip else text, pair


def _view(body, buffers, written, other):
    """Has the `other` parameter get either its own buffer or the written one."""
    one, two = body.rng.sample([buffers[written], buffers[other]], 2)
    if body.chance(0.2):
        buffers[other] = buffers[written] + body.pick("", " + 1")
        return HostIdiom("")
    # A lambda may not capture a structured binding before C++20.
    buffers[other] = "given"
    idiom = body.pick(*BUFFERS)
    statements = Template(idiom.statements).substitute(one=one, two=two)
    return HostIdiom(f"{statements}\nR *given = view;", idiom.declarations)


def _launches(body, flat, buffers, may_swap):
    plain = _PING_PONG if may_swap and body.chance(0.3) else _PLAIN
    idiom = body.pick(*BLOCK_SIZES) if body.chance(0.5) else plain
    one, two = body.rng.sample(["BLOCK@", body.pick("2", "16", "64")], 2)

    def spell(text, arguments):
        def launch(match):
            return _launch(body, match[1] if flat else f"dim3({match[1]} / 2, 2)", arguments)

        names = {"one": one, "two": two, "parameters": PARAMETERS, "arguments": arguments}
        return re.sub(r"LAUNCH\((.*?)\);", launch, Template(text).substitute(names))

    given = _arguments(buffers.values())
    return HostIdiom(spell(idiom.statements, given), spell(idiom.declarations, FORWARDED))


def _arguments(buffers):
    return f"{', '.join(buffers)}, d_counts, p, 3"


def _launch(body, block, arguments):
    if body.hip and body.chance(0.5):
        return f"hipLaunchKernelGGL(kernel@, 2, {block}, 0, 0, {arguments});"
    return f"kernel@<<<2, {block}>>>({arguments});"


def _allocations():
    yield "Params p = {0.75, {1, 0.5, 2, 0.25, 3, 1.5, 4, 0.125}};"
    yield "R values[CELLS], *d_a, *d_b, *d_out, *d_aux;"
    yield "int counts[CELLS], *d_counts;"
    for seed, (name, host) in enumerate(_ARRAYS):
        yield f"cudaMalloc(&d_{name}, sizeof {host}); fill({host}, {seed});"
        yield f"cudaMemcpy(d_{name}, {host}, sizeof {host}, cudaMemcpyHostToDevice);"


def _reports():
    for name, host in _ARRAYS:
        yield f"cudaMemcpy({host}, d_{name}, sizeof {host}, cudaMemcpyDeviceToHost);"
        yield f"report({host}, {'0' if name == 'counts' else 'sizeof(R)'});"
