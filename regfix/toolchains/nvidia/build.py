"""CUDA for NVIDIA GPUs, by nvcc or by clang. The figures come from ptxas, the PTX and the cubin."""

import math
import re
from dataclasses import replace

from regfix.errors import MissingCompilerError
from regfix.gpu.resources import Resources
from regfix.gpu.targets import Dialect
from regfix.project.files import display
from regfix.toolchains import flags
from regfix.toolchains.compiler import Family
from regfix.toolchains.elf import functions_beside, sections
from regfix.toolchains.job import Job, RefusedError
from regfix.toolchains.machine_code import MachineCode
from regfix.toolchains.nvidia import sass
from regfix.toolchains.nvidia.ptxas import Function, parse_report
from regfix.toolchains.symbols import reachable, stable_symbol

WHOLE_BUILD = ("-c",)
FRONT_END = ("-S",)
PREAMBLE = b""
CUBIN = "out.cubin"
# What nvlink makes of relocatable code, where that links alone.
LINKED = "linked"

_PTX_FUNCTION = re.compile(
    r"^(?:\.\w+ +)*?\.(?:entry|func) +(?:\([^)]*\) *)?([\w$]+)", re.MULTILINE
)
_PTX_CALLEE = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\),\s*)?([\w$]+)")
_PTX_CALL = re.compile(r"\bcall(?:\.uni)?\s")
_PTX_BOUND = re.compile(r"^\.(?:max|req)ntid ([\d, ]+)", re.MULTILINE)
# The tables that sin, cos and tan read for huge arguments, and the stack that this path takes.
_TRIG_FRAMES = {"__cudart_i2opi_f": 32, "__cudart_i2opi_d": 40}


def command(job: Job, *arguments: str) -> list[str]:
    if job.compiler.family is Family.NVCC:
        device = (f"-arch={job.target.name}", "-w")
        return job.command(*device, *arguments, language="cu", ours=nvcc_defaults(job))
    device = (f"--cuda-gpu-arch={job.target.name}", "--cuda-device-only")
    return job.command(*device, "-w", *arguments, language="cuda", ours=["-O3"])


def nvcc_defaults(job: Job) -> list[str]:
    ours = ["-forward-unknown-to-host-compiler", "--extended-lambda"]
    # In HIP, device code may call any constexpr function.
    return ours + ["--expt-relaxed-constexpr"] * (job.unit.dialect is Dialect.HIP)


def compile_cubin(job: Job, *, line_info: bool = False) -> tuple[str, str]:
    """Writes `CUBIN`, and returns the report of ptxas with the PTX that it was given."""
    relocatable = job.unit.is_relocatable
    if job.compiler.family is Family.NVCC:
        extra = ["-rdc=true"] * relocatable + ["-lineinfo"] * line_info
        kept = ("--keep", "--keep-dir", str(job.scratch))
        report = job.run(command(job, *extra, *kept, "-cubin", "-Xptxas=-v", "-o", job.file(CUBIN)))
    else:
        extra = ["-fgpu-rdc"] * relocatable + ["-gline-directives-only"] * line_info
        ptx = job.file("out.ptx")
        outputs = ("-S", "-o", ptx, "-MD", "-MF", job.file("out.d"))
        job.run(command(job, *extra, *outputs))
        extra = ["-c"] * relocatable + ["-lineinfo"] * line_info
        options = [*flags.ptxas_flags(job.view.flags), *extra, f"-arch={job.target.name}", "-v"]
        report = job.run([_tool(job, "ptxas"), *options, ptx, "-o", job.file(CUBIN)])
    return report, job.output("*.ptx").decode(errors="replace")


def build(job: Job) -> list[Resources]:
    report, ptx = compile_cubin(job)
    return read_kernels(job, report, ptx, [job.output(CUBIN)], relocatable=job.unit.is_relocatable)


def read_kernels(
    job: Job, report: str, ptx: str, cubins: list[bytes], *, relocatable: bool
) -> list[Resources]:
    """In the order of the source."""
    bodies, callees = _functions(ptx)
    each_cubins = list(map(sections, cubins))
    parts = {name: data for each in each_cubins for name, data in each.items()}
    beside = {name: own for each in each_cubins for name, own in functions_beside(each).items()}
    functions = parse_report(report)
    entries = {entry.symbol: entry for entry in functions if entry.registers is not None}
    linked = _link(job) if relocatable and entries else {}
    kernels = []
    for symbol in filter(entries.__contains__, bodies):
        entry, reached = entries[symbol], reachable(symbol, callees)
        if relocatable:
            entry = _with_callees(entry, functions, reached - {symbol}, linked.get(symbol))
        # In a whole program, a kernel's section holds its own copy of what it calls.
        own = [symbol, *sorted(reached - {symbol})] if relocatable else [symbol]
        code = [parts.get(f".text.{name}", b"") for name in own]
        decoded = machine_code(job, code, beside.get(symbol, {}))
        texts = [bodies[name] for name in reached]
        unlinked = relocatable and symbol not in linked and bool(_PTX_CALL.search(bodies[symbol]))
        kernel = _kernel(job, entry, sum(map(len, code)), bodies[symbol], texts)
        kernels.append(replace(kernel, unlinked=unlinked, work=decoded.work() if decoded else None))
    return kernels


def machine_code(job: Job, texts: list[bytes], callees: dict[int, str]) -> MachineCode | None:
    """`texts` are a kernel's section, and in relocatable code those of what it calls."""
    generation = int(re.sub(r"\D", "", job.target.name))
    return sass.decode(texts, callees, generation) if generation >= sass.VOLTA else None


def reached_ptx(ptx: str) -> dict[str, str]:
    """The text of each function, with that of all that it calls."""
    bodies, callees = _functions(ptx)
    return {
        name: "".join(map(bodies.__getitem__, sorted(reachable(name, callees)))) for name in bodies
    }


def _functions(ptx: str) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Each one's body, and its callees."""
    pieces = _PTX_FUNCTION.split(ptx)
    # A function's definition comes after its declaration, and so replaces it.
    bodies = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    return bodies, {name: _PTX_CALLEE.findall(body) for name, body in bodies.items()}


def _kernel(job: Job, entry: Function, size: int, body: str, reached: list[str]) -> Resources:
    bound = _PTX_BOUND.search(body)
    trig = (_TRIG_FRAMES[table] for table in _TRIG_FRAMES if any(table in t for t in reached))
    return Resources(
        target=job.target,
        symbol=stable_symbol(entry.symbol),
        name=entry.symbol,
        registers=entry.registers,
        spill_bytes=entry.total_spill,
        scratch_bytes=entry.stack,
        library_bytes=min(entry.stack, sum(trig)),
        shared_bytes=entry.shared,
        code_bytes=size,
        max_threads=math.prod(map(int, bound[1].split(","))) if bound else None,
    )


def _with_callees(
    entry: Function, functions: list[Function], names: set[str], linked: Function | None
) -> Function:
    """A relocatable kernel as it is once linked. ptxas may list clones of a callee, as NAME$1."""
    worst: dict[str, Function] = {}
    for function in sorted(functions, key=lambda function: function.spill):
        if (name := re.sub(r"\$\d+$", "", function.symbol)) in names:
            worst[name] = function
    stack = entry.stack + max((function.stack for function in worst.values()), default=0)
    return replace(
        entry,
        registers=(linked or entry).registers,
        stack=linked.stack if linked else stack,
        following=list(worst.values()),
    )


def _link(job: Job) -> dict[str, Function]:
    """With -rdc, only the linker knows the registers of a kernel that makes calls."""
    nvlink = [_tool(job, "nvlink"), "-v", f"-arch={job.target.name}", "-o", job.file(LINKED)]
    try:
        report = job.run([*nvlink, job.file(CUBIN)])
    except RefusedError as refusal:
        if "Undefined reference" not in str(refusal):
            raise
        job.notes.append(
            f"{display(job.unit.path)} is built with -rdc and does not link alone, so its figures "
            "are those of ptxas; a kernel that makes calls may need more registers once linked."
        )
        return {}
    job.notes.append("With -rdc, registers and stack are nvlink's figures for each file alone.")
    return {function.symbol: function for function in parse_report(report)}


def _tool(job: Job, name: str) -> str:
    if tool := job.compiler.tool(name):
        return tool
    raise MissingCompilerError(f"the CUDA toolkit of {job.compiler.version} has no {name}")
