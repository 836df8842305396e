from dataclasses import replace

import pytest

from regfix.fix import Fix, Merit
from regfix.gpu.architectures import parse_target
from regfix.gpu.resources import Resources
from regfix.search.kernel import measured
from regfix.search.model import Workload
from regfix.search.verdict import Verdict, judge
from regfix.toolchains.signature import Signature, parse_signature

PLAIN, MATH, BOUND = (Fix("", (), merit=merit) for merit in Merit)
LARGE = Workload(256)


def figures(registers, spill=0, scratch=None, code=1000, arch="gfx90a", block=256, **more):
    resources = Resources(
        parse_target(arch),
        "k",
        "k",
        registers,
        spill_bytes=spill,
        scratch_bytes=spill if scratch is None else scratch,
        code_bytes=code,
        simd_width=64 if arch.startswith("gfx") else 32,
        **more,
    )
    return measured(resources, block)


@pytest.mark.parametrize(
    ("before", "after", "fix", "verdict"),
    [
        (figures(104), figures(96), PLAIN, Verdict.CONFIRMED),
        (figures(104), figures(100), PLAIN, Verdict.REJECTED),
        (figures(104), figures(96, spill=8), PLAIN, Verdict.TRADE),
        (figures(104), figures(96, shared_bytes=32768), PLAIN, Verdict.REJECTED),
        (figures(60, scratch=400), figures(60), PLAIN, Verdict.CONFIRMED),
        (figures(60, scratch=400), figures(60, scratch=392), PLAIN, Verdict.REJECTED),
        (figures(60, scratch=32, library_bytes=32), figures(60), PLAIN, Verdict.REJECTED),
        (figures(104), figures(104, code=970), MATH, Verdict.CONFIRMED),
        (figures(104), figures(104, code=990), MATH, Verdict.REJECTED),
        (figures(104), figures(104, code=900), PLAIN, Verdict.REJECTED),
        (figures(96), figures(104, code=900), MATH, Verdict.REJECTED),
        (figures(128, spill=400), figures(250), BOUND, Verdict.CONFIRMED),
        (figures(128, spill=400), figures(250, spill=300), BOUND, Verdict.TRADE),
        (figures(128, spill=400), figures(250), PLAIN, Verdict.TRADE),
        (figures(104), figures(96), Fix("", (), cost="slower loads"), Verdict.TRADE),
    ],
)
def test_verdicts(before, after, fix, verdict):
    assert judge([(before, after)], [fix], LARGE).verdict is verdict


@pytest.mark.parametrize(
    ("before", "after", "cost"),
    [
        ({"loads": 20}, {"loads": 20}, None),
        ({"loads": 70}, {"loads": 70}, "mostly loads"),
        ({"loads": 70}, {"loads": 50}, None),
        ({"loads": 70, "scratch": 64}, {"loads": 70}, None),
        ({}, {"code": 5400}, "more instructions"),
        ({"scratch": 64}, {"code": 20000}, None),
        ({"block": 64}, {"block": 64}, "blocks of 64"),
        ({"scratch": 232}, {"scratch": 208, "shared_bytes": 4096}, "most of the scratch stays"),
        ({"scratch": 232}, {"scratch": 0, "shared_bytes": 4096}, None),
    ],
)
def test_gains_that_ran_slower_on_nvidia_are_trades(before, after, cost):
    usual = {"code": 5000, "arch": "sm_90"}
    pair = figures(62, **usual | before), figures(48, **usual | after)
    judgement = judge([pair], [PLAIN], LARGE)
    assert judgement.verdict == ("trade" if cost else "confirmed")
    assert not cost or cost in judgement.cost


@pytest.mark.parametrize(
    ("registers", "fix", "code", "verdict"),
    [
        (38, Fix("", (), cap=32), 1000, "confirmed"),
        (40, Fix("", (), cap=32), 1000, "trade"),
        (40, BOUND, 1000, "confirmed"),
        (40, PLAIN, 1000, "trade"),
        (40, PLAIN, 900, "confirmed"),
    ],
)
def test_on_nvidia_the_last_warps_count_only_if_they_come_cheap(registers, fix, code, verdict):
    pair = figures(registers, arch="sm_90"), figures(32, code=code, arch="sm_90")
    assert judge([pair], [fix], LARGE).verdict == verdict


@pytest.mark.parametrize(("spills", "verdict"), [(24, "trade"), (400, "confirmed")])
def test_on_nvidia_a_bound_must_save_more_than_its_warps_cost(spills, verdict):
    pair = figures(32, spill=spills, arch="sm_90"), figures(64, arch="sm_90")
    assert judge([pair], [BOUND], LARGE).verdict == verdict


def test_a_loss_on_one_target_makes_a_trade_and_is_named():
    pairs = [(figures(104), figures(96)), (figures(96, arch="gfx942"), figures(104, arch="gfx942"))]
    judgement = judge(pairs, [PLAIN], LARGE)
    assert (judgement.verdict, judgement.cost) == ("trade", "occupancy falls from 5 to 4 on gfx942")


@pytest.mark.parametrize(("blocks", "verdict"), [(415, "trade"), (416, "confirmed")])
def test_a_launch_must_fill_the_gpu(blocks, verdict):
    workload = Workload(256, most_blocks=blocks)
    assert judge([(figures(104), figures(96))], [PLAIN], workload).verdict == verdict


@pytest.mark.parametrize(("proven", "verdict"), [(None, "rejected"), (256, "trade")])
def test_more_registers_must_not_break_an_unseen_launch(proven, verdict):
    pair = figures(60, scratch=400, arch="sm_90"), figures(90, arch="sm_90")
    assert judge([pair], [PLAIN], Workload(proven)).verdict == verdict


@pytest.mark.parametrize(
    ("width", "workload", "verdict"),
    [
        (32, Workload(), "trade"),
        (16, Workload(), "rejected"),
        (16, Workload(512), "trade"),
        (16, Workload(states_blocks=False), "trade"),
    ],
)
def test_intels_large_register_file_must_not_break_an_unseen_launch(width, workload, verdict):
    small = replace(figures(None, 640, arch="pvc").resources, grf_mode=128, compiler_waves=8)
    large = replace(small, grf_mode=256, compiler_waves=4, spill_bytes=0, scratch_bytes=0)
    pair = measured(small, None), measured(replace(large, simd_width=width), None)
    assert judge([pair], [PLAIN], workload).verdict == verdict


def test_shared_memory_is_not_added_to_a_kernel_that_was_not_linked():
    for unlinked, verdict in ((False, "confirmed"), (True, "rejected")):
        before = figures(60, scratch=400, arch="sm_90", unlinked=unlinked)
        after = figures(60, arch="sm_90", unlinked=unlinked, shared_bytes=4096)
        assert judge([(before, after)], [PLAIN], LARGE).verdict == verdict


@pytest.mark.parametrize(
    ("name", "signature"),
    [
        ("plain", Signature((), "plain", "", None)),
        ("(anonymous namespace)::k()", Signature((), "k", "", ())),
        (
            "void a::b::k<P<int, 2>, (E)1>(P<int, 2>*, void (*)(int, int))",
            Signature(("a", "b"), "k", "<P<int, 2>, (E)1>", ("P<int, 2>*", "void (*)(int, int)")),
        ),
    ],
)
def test_demangled_names_come_apart(name, signature):
    assert parse_signature(name) == signature
