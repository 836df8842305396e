"""The `json` output. Its fields are a promise, so each is spelled out here."""

import json
from collections.abc import Mapping
from pathlib import Path

from regfix.engine.results import (
    Change,
    KernelResult,
    Offer,
    Outcome,
    Profile,
    Search,
    SpeedUp,
    Timing,
)
from regfix.gpu.resources import Measurement
from regfix.gpu.work import Work
from regfix.plan.diff import unified_diff
from regfix.project.files import display

VERSION = 1

Record = dict[str, object]


def document(body: Mapping[str, object]) -> str:
    return json.dumps({"version": VERSION, **body}, indent=2)


def outcome_record(outcome: Outcome, root: Path) -> Record:
    profile = outcome.profile
    return {
        "compilers": outcome.compilers,
        "kernels": [_kernel(kernel) for kernel in outcome.kernels],
        # A byte that is not UTF-8 becomes a lone surrogate, so the bytes can be had back.
        "diff": unified_diff(outcome.patch, root).decode("utf-8", "surrogateescape"),
        "speed_up": _speed_up(outcome.speed_up or (profile.speed_up if profile else None)),
        "profile": profile and _profile(profile),
        "dropped": [
            {"cause": dropped.cause, "changes": [change_record(c) for c in dropped.changes]}
            for dropped in outcome.dropped
        ],
        "unreached": [
            {"state": u.state, "file": display(u.path), "line": u.line, "kernel": u.kernel}
            for u in outcome.unreached
        ],
        "notes": outcome.notes,
        "errors": outcome.errors,
    }


def change_record(change: Change) -> Record:
    return {
        "rule": change.rule,
        "file": display(change.path),
        "line": change.line,
        "reason": change.reason,
        "summary": change.summary,
        "assumption": change.assumption,
        "caveat": change.caveat,
    }


def measurement_record(measurement: Measurement) -> Record:
    resources, occupancy = measurement.resources, measurement.occupancy
    return {
        "target": resources.target.name,
        "name": resources.name,
        "symbol": resources.symbol,
        "registers": resources.registers,
        "agprs": resources.agprs,
        "sgprs": resources.sgprs,
        "grf_mode": resources.grf_mode,
        "simd_width": resources.simd_width,
        "spill_bytes": resources.spill_bytes,
        "sgpr_spills": resources.sgpr_spills,
        "scratch_bytes": resources.scratch_bytes,
        "library_bytes": resources.library_bytes,
        "shared_bytes": resources.shared_bytes,
        "dynamic_shared_bytes": resources.dynamic_shared_bytes,
        "code_bytes": resources.code_bytes or None,
        "work": resources.work and _work(resources.work),
        "scratch_lines": resources.scratch_lines
        and [
            {"file": display(Path(file)), "line": line, "in_loop": in_loop}
            for file, line, in_loop in resources.scratch_lines
        ],
        "block_size": measurement.block_size,
        "waves": occupancy.waves,
        "max_waves": occupancy.max_waves,
        "limiter": occupancy.limiter.name.lower(),
        "shed": occupancy.shed,
        "next_waves": occupancy.next_waves,
    }


def _work(work: Work) -> Record:
    return {
        "instructions": work.instructions,
        "loads": work.loads,
        "stores": work.stores,
        "scratch_accesses": work.scratch,
        "waits": work.waits,
        "scratch_in_loop": work.has_scratch_in_loop,
    }


def _kernel(kernel: KernelResult) -> Record:
    return {
        "name": kernel.name,
        "function": kernel.function,
        "tag": kernel.tag,
        "policy": kernel.policy,
        "file": display(kernel.path),
        "line": kernel.line,
        "before": [measurement_record(measurement) for measurement in kernel.before],
        "after": [measurement_record(measurement) for measurement in kernel.after],
        "verdict": kernel.verdict,
        "reason": kernel.reason,
        "cost": kernel.cost,
        "changes": [change_record(change) for change in kernel.changes],
        "offers": [_offer(offer) for offer in kernel.offers],
        "advice": [
            {"rule": a.rule, "file": display(a.path), "line": a.line, "message": a.message}
            for a in kernel.advice
        ],
        "search": kernel.search and _search(kernel.search),
        "skipped": kernel.skipped,
        "timing": kernel.timing and _timing(kernel.timing),
    }


def _search(search: Search) -> Record:
    misses = [
        {
            "changes": [change_record(change) for change in miss.changes],
            "after": [measurement_record(after) for _, after in miss.pairs],
            "why_not": miss.why_not,
        }
        for miss in search.misses
    ]
    held = [{"name": name, "registers": registers} for name, registers in search.held]
    peak = search.peak and {"file": display(search.peak[0]), "line": search.peak[1], "held": held}
    return {"variants": search.variants, "rules": search.rules, "misses": misses, "peak": peak}


def _speed_up(gain: SpeedUp | None) -> Record | None:
    if gain is None:
        return None
    return {"ratio": gain.ratio, "low": gain.low, "high": gain.high, "runs": gain.runs}


def _profile(profile: Profile) -> Record:
    return {
        "card": profile.card,
        "kernels": [{"name": name, **_share(timing)} for name, timing in profile.kernels],
        "speed_up": _speed_up(profile.speed_up),
    }


def _share(timing: Timing) -> Record:
    return {"launches": timing.launches, "seconds": timing.seconds, "share": timing.share}


def _timing(timing: Timing) -> Record:
    was_compared = timing.speed_up is not None
    return {
        **_share(timing),
        "speed_up": _speed_up(timing.speed_up),
        "same_bits": timing.difference is None if was_compared else None,
        "difference": (timing.difference or 0.0) if was_compared else None,
        "noise": timing.noise if was_compared else None,
        "tried": [
            {
                "registers": each.registers,
                "spill_bytes": each.spill_bytes,
                "speed_up": each.speed_up,
            }
            for each in timing.tried
        ],
    }


def _offer(offer: Offer) -> Record:
    return {
        "options": offer.options,
        "verdict": offer.verdict,
        "reason": offer.reason,
        "cost": offer.cost,
        "speed_up": _speed_up(offer.speed_up),
        "changes": [change_record(change) for change in offer.changes],
        "after": [measurement_record(measurement) for measurement in offer.after],
        "sides": [measurement_record(after) for _, after in offer.sides],
    }
