"""Chooses the first candidate that builds for the target, and remembers the answer on disk."""

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from regfix.errors import MissingCompilerError
from regfix.project.unit import Unit
from regfix.targets import Dialect, Target, Vendor
from regfix.toolchains import cache, flags
from regfix.toolchains.backends import backend
from regfix.toolchains.compilers import Candidate, Compiler, Family, Origin, candidates, how_to_get
from regfix.toolchains.job import Job, RefusedError, environment
from regfix.toolchains.process import Runner
from regfix.toolchains.views import View

# A failure may be mended by installing something that no stamp covers.
_FAILURE_LASTS_SECONDS = 3600

_KERNEL = 'extern "C" __global__ void probe(float* p) { p[threadIdx.x] = sinf(p[0]); }\n'
_SYCL_PROBE = """#include <sycl/sycl.hpp>
void probe(sycl::queue& q, float* p) {
  q.parallel_for(sycl::nd_range<1>(64, 64), [=](sycl::nd_item<1> i) { p[i.get_local_id(0)] = 1; });
}
"""
_VERSIONS = (
    (re.compile(r"Cuda compilation tools.* V([\d.]+)"), Family.NVCC, "nvcc"),
    (re.compile(r"oneAPI DPC\+\+/C\+\+ Compiler ([\d.]+)"), Family.CLANG, "icpx"),
    (re.compile(r"AMD clang version ([\d.]+)"), Family.CLANG, "AMD clang"),
    (re.compile(r"Cray clang version ([\d.]+)"), Family.CLANG, "Cray clang"),
    (re.compile(r"clang version:? ([\d.]+)"), Family.CLANG, "clang"),
)


class _UnfitError(Exception):
    """Why a candidate cannot build for a target."""


def find_compiler(
    dialect: Dialect,
    target: Target,
    given: tuple[str, ...],
    toolchain_flags: tuple[str, ...],
    runner: Runner,
    *,
    afresh: bool = False,
) -> tuple[Compiler, list[str]]:
    """The compiler, and why each one that would have come before it was passed over."""
    reasons: dict[tuple[str, ...], str] = {}
    for candidate in candidates(dialect, target.vendor, given):
        program = (cache.stamp(candidate.command[0]), shutil.which("gcc"), shutil.which("ocloc"))
        key = cache.key("probe", candidate, dialect, target, toolchain_flags, program)
        entry = None if afresh else cache.load(key)
        if entry is None or not _is_current(entry):
            entry = _probe(candidate, dialect, target, toolchain_flags, runner)
            cache.store(key, entry)
        if "reason" not in entry:
            parts = tuple(entry["parts"])
            found = Compiler(
                candidate, Family(entry["family"]), entry["version"], parts, entry["id"]
            )
            reasons.pop(candidate.command, None)
            return found, list(reasons.values())
        reasons.setdefault(candidate.command, f"{shlex.join(candidate.command)}: {entry['reason']}")
    job = f"{dialect.value.upper()} for {target.name}"
    if given:
        raise MissingCompilerError(f"cannot build {job} with {next(iter(reasons.values()))}")
    advice = f"no compiler builds {job}: {how_to_get(dialect, target.vendor)}"
    raise MissingCompilerError("\n  tried ".join([advice, *reasons.values()]))


def _is_current(entry: dict[str, Any]) -> bool:
    if "reason" in entry:
        return bool(0 <= time.time() - entry["time"] < _FAILURE_LASTS_SECONDS)
    return bool(entry["id"] == _identity(entry["version"], entry["parts"]))


def _identity(version: str, parts: list[str]) -> str:
    return cache.digest(ascii([version, [(part, cache.stamp(part)) for part in parts]]).encode())


def _probe(
    candidate: Candidate, dialect: Dialect, target: Target, given: tuple[str, ...], runner: Runner
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="regfix-") as folder:
        source = Path(folder, "probe.cpp")
        source.write_text(_probe_source(dialect, target))
        unit = Unit(source, dialect, source.parent)
        try:
            compiler = _identify(candidate, unit, target, runner)
            view = View(str(source), tuple(flags.for_family(given, compiler.family)))
            job = Job(compiler, unit, target, view, source.parent, runner, launched=False)
            parts = _try(job)
        except _UnfitError as error:
            return {"reason": str(error), "time": time.time()}
    identity = _identity(compiler.version, parts)
    return {"family": compiler.family, "version": compiler.version, "parts": parts, "id": identity}


def _probe_source(dialect: Dialect, target: Target) -> str:
    if dialect is Dialect.SYCL:
        return _SYCL_PROBE
    return f"#include <hip/hip_runtime.h>\n{_KERNEL}" if target.vendor is Vendor.AMD else _KERNEL


def _identify(candidate: Candidate, unit: Unit, target: Target, runner: Runner) -> Compiler:
    variables = environment(candidate, target, unit.directory)
    said = runner.run([*candidate.command, "--version"], unit.directory, variables).output
    for pattern, family, name in _VERSIONS:
        if not (found := pattern.search(said)):
            continue
        if family is Family.NVCC and (
            target.vendor is not Vendor.NVIDIA or unit.dialect is Dialect.SYCL
        ):
            raise _UnfitError("it is nvcc")
        return Compiler(candidate, family, f"{name} {found[1]}")
    first_line = next(iter(said.strip().splitlines()), "nothing")
    raise _UnfitError(f"it is neither nvcc nor a clang; to --version it says: {first_line}")


def _try(job: Job) -> list[str]:
    """The compiler's parts, from a dry run; one of unknown make must also build a kernel."""
    vendor = backend(job.unit.dialect, job.target)
    dry_run = "--dryrun" if job.compiler.family is Family.NVCC else "-###"
    try:
        plan = job.run(vendor.command(job, *vendor.WHOLE_BUILD, "-o", job.file("probe.o"), dry_run))
        # Before clang 16 or so, a dry run reports errors and still succeeds.
        if error := re.search(r"^\S+: error: .*", plan, re.MULTILINE):
            raise _UnfitError(error[0])
        parts = list(dict.fromkeys(_parts(job, plan)))
        job.compiler = replace(job.compiler, parts=tuple(parts))
        if _needs_proof(job) and not vendor.build(job):
            raise _UnfitError("it reports no kernel for a probe")
    except RefusedError as error:
        raise _UnfitError(str(error).splitlines()[1].strip()) from None
    return parts


def _needs_proof(job: Job) -> bool:
    origin = job.compiler.candidate.origin
    return origin is Origin.SYSTEM or (
        origin is Origin.GIVEN and job.compiler.family is Family.CLANG
    )


def _parts(job: Job, plan: str) -> Iterator[str]:
    named = re.findall(r'"(/[^"]+)"', plan)
    for folder in re.findall(r"^#\$ _HERE_=(.*)", plan, re.MULTILINE):
        named += [f"{folder}/{name}" for name in ("nvcc", "ptxas", "../nvvm/bin/cicc")]
        named += filter(None, [shutil.which("gcc")])
    for name in [job.compiler.candidate.command[0], *named]:
        if Path(name).is_file() and not name.startswith(f"{job.scratch}{os.sep}"):
            yield name
