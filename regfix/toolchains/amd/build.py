"""HIP for AMD GPUs. The figures come from the assembly, where every clang gives numbers."""

import re
from collections.abc import Mapping
from dataclasses import replace

from regfix.gpu.architectures import AMD, chip
from regfix.gpu.resources import Resources
from regfix.gpu.targets import Target
from regfix.toolchains.amd import isa
from regfix.toolchains.job import Job
from regfix.toolchains.symbols import reachable

WHOLE_BUILD = ("-c",)
FRONT_END = ("-S",)
PREAMBLE = b""

_DEFAULT_BOUND = 1024
_FUNCTION = re.compile(r'^\s\.type\s+"?([^\s",]+)"?,@function$', re.MULTILINE)
_SPILL = re.compile(r"; (\d+)-byte Folded Spill")
_COMMENTED_FIGURE = re.compile(r"^; (\w+)(?::| =) (\d+)$", re.MULTILINE)
_METADATA_FIELD = re.compile(r"^(?:  - |    )\.(\w+): +'?([^\s']+)", re.MULTILINE)


def command(job: Job, *arguments: str) -> list[str]:
    device = (f"--offload-arch={job.target.name}", "--cuda-device-only", "-fno-gpu-rdc", "-w")
    return job.command(*device, *arguments, language="hip", ours=["-O3"])


def assemble(job: Job, *arguments: str) -> str:
    outputs = ("-S", "-o", job.file("out.s"), "-MD", "-MF", job.file("out.d"))
    job.run(command(job, "-fverbose-asm", *outputs, *arguments))
    return job.output("out.s").decode(errors="replace")


def build(job: Job) -> list[Resources]:
    if job.unit.is_relocatable:
        job.notes.append(
            "-fgpu-rdc leaves register allocation to the link, so each file was measured alone, "
            "without it; a kernel that calls into another file may differ in your build."
        )
    return parse_assembly(assemble(job), job.target)


def functions(assembly: str) -> dict[str, str]:
    """Each function's code, with the compiler's comments after it."""
    pieces = _FUNCTION.split(assembly.partition("\t.amdgpu_metadata")[0])
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def parse_assembly(assembly: str, target: Target) -> list[Resources]:
    bodies = functions(assembly)
    callees = {name: isa.CALLEE.findall(body) for name, body in bodies.items()}
    figures = {name: _figures(body) for name, body in bodies.items()}
    kernels = []
    for entry in re.split(r"\n(?=  - )", assembly.partition("\namdhsa.kernels:")[2]):
        fields = dict(_METADATA_FIELD.findall(entry))
        if name := fields.get("name"):
            reached = reachable(name, callees)
            called = [figures[callee] for callee in reached - {name}]
            unlinked = any(_calls_elsewhere(bodies[each], assembly) for each in reached)
            kernel = _kernel(target, fields, figures[name], called)
            work = isa.decode({each: bodies[each] for each in (name, *sorted(reached))}).work()
            kernels.append(replace(kernel, unlinked=unlinked, work=work))
    return kernels


def _calls_elsewhere(body: str, assembly: str) -> bool:
    named = set(isa.CALLEE.findall(body)) if "s_swappc_b64" in body else ()
    return any(f"\n{name}:" not in assembly for name in named)


def _figures(body: str) -> dict[str, int]:
    figures = {name: int(value) for name, value in _COMMENTED_FIGURE.findall(body)}
    return figures | {"spilled": sum(map(int, _SPILL.findall(body)))}


def _kernel(
    target: Target, fields: Mapping[str, str], own: Mapping[str, int], called: list[dict[str, int]]
) -> Resources:
    counts = {name: int(value) for name, value in fields.items() if value.isdigit()}
    agprs = counts.get("agpr_count", 0)
    # The metadata's count includes the AGPRs of a unified file. The comment's does not, but from
    # clang 20 on it is a formula for a kernel that makes calls.
    vgprs = counts["vgpr_count"] - (agprs if AMD[chip(target.name)].unified else 0)
    bound = counts["max_flat_workgroup_size"]
    return Resources(
        target=target,
        symbol=fields["name"],
        name=fields["name"],
        registers=own.get("NumVgprs", vgprs),
        agprs=agprs,
        sgprs=counts["sgpr_count"],
        spill_bytes=4 * counts.get("vgpr_spill_count", 0) + sum(f["spilled"] for f in called),
        sgpr_spills=counts.get("sgpr_spill_count", 0),
        scratch_bytes=counts["private_segment_fixed_size"],
        shared_bytes=counts["group_segment_fixed_size"],
        code_bytes=sum(figures.get("codeLenInByte", 0) for figures in [own, *called]),
        max_threads=bound if bound != _DEFAULT_BOUND else None,
        compiler_waves=own.get("Occupancy"),
        simd_width=counts["wavefront_size"],
    )
