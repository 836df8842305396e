"""The source lines at which compiled code accesses scratch."""

from collections.abc import Iterator

from regfix.gpu.resources import ScratchLine
from regfix.gpu.targets import Dialect, Vendor
from regfix.toolchains import source_lines
from regfix.toolchains.amd import isa
from regfix.toolchains.elf import functions_beside, sections
from regfix.toolchains.job import Job
from regfix.toolchains.machine_code import MachineCode
from regfix.toolchains.nvidia import build as nvidia
from regfix.toolchains.source_lines import Chain, Place
from regfix.toolchains.symbols import reachable, stable_symbol

# A function's symbol, its code with that of its callees, and a chain for each instruction.
_Placed = tuple[str, MachineCode, list[Chain]]


def scratch_lines(job: Job) -> dict[str, list[ScratchLine]]:
    """For each function of the job's unit, by symbol."""
    if job.unit.dialect is Dialect.SYCL:
        return {}
    found = {}
    for symbol, code, chains in _amd(job) if job.target.vendor is Vendor.AMD else _nvidia(job):
        places = dict(enumerate(source_lines.users_places(job, chains)))
        in_loop: dict[Place, bool] = {}
        for at, is_looped in code.scratch_accesses().items():
            for innermost in places.get(at, [])[:1]:
                in_loop[innermost] = in_loop.get(innermost, False) or is_looped
        lines = (ScratchLine(str(path), line, in_loop[path, line]) for path, line in in_loop)
        found[stable_symbol(symbol)] = sorted(lines)
    return found


def _amd(job: Job) -> Iterator[_Placed]:
    functions = source_lines.amd_functions(job)
    bodies = {name: body for name, (body, _) in functions.items()}
    callees = {name: isa.CALLEE.findall(body) for name, body in bodies.items()}
    for symbol in bodies:
        reached = {name: bodies[name] for name in (symbol, *reachable(symbol, callees))}
        chains = [functions[name][1][at] for name in reached for at in isa.numbered(bodies[name])]
        yield symbol, isa.decode(reached), chains


def _nvidia(job: Job) -> Iterator[_Placed]:
    for listing in source_lines.nvidia_listings(job, ("-gi",)) or ():
        parts = sections(job.output(nvidia.CUBIN))
        beside = functions_beside(parts)
        for symbol, text in listing.items():
            if code := nvidia.machine_code(job, [parts[f".text.{symbol}"]], beside[symbol]):
                yield symbol, code, [chain for _, chain in source_lines.nvidia_chains(text)]
