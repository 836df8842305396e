from dataclasses import replace

import pytest

from regfix.fix import Fix
from regfix.gpu.architectures import parse_target
from regfix.gpu.resources import Resources
from regfix.gpu.work import Work
from regfix.search.kernel import measured
from regfix.search.model import Workload
from regfix.search.verdict import Verdict, judge
from regfix.toolchains.signature import Signature, parse_signature

PLAIN, MATH = Fix("", ()), Fix("", (), saves_arithmetic=True)
LARGE = Workload(256)
USUAL = Work(instructions=1000, arithmetic=400, loads=20, stores=5, waits=4)


def figures(registers, spill=0, scratch=None, arch="gfx90a", work=None, **more):
    """Unless `work` says otherwise, each word of scratch is accessed once."""
    scratch = spill if scratch is None else scratch
    resources = Resources(
        parse_target(arch),
        "k",
        "k",
        registers,
        spill_bytes=spill,
        scratch_bytes=scratch,
        code_bytes=1000,
        work=None if arch == "pvc" else replace(USUAL, **{"scratch": scratch / 4, **(work or {})}),
        simd_width=64 if arch.startswith("gfx") else 32,
        **more,
    )
    return measured(resources, 256)


def nvidia(registers, spill=0, scratch=None, **work):
    return figures(registers, spill, scratch, "sm_90", work)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (figures(104), figures(96), Verdict.CONFIRMED),
        (figures(104), figures(96, work={"instructions": 1100}), Verdict.TRADE),
        (figures(104), figures(96, work={"loads": 30}), Verdict.TRADE),
        (figures(104), figures(100), Verdict.REJECTED),
        (figures(104), figures(96, spill=8), Verdict.TRADE),
        (figures(104), figures(96, shared_bytes=32768), Verdict.REJECTED),
        (figures(60, scratch=400), figures(60), Verdict.CONFIRMED),
        (figures(60, scratch=400), figures(60, scratch=392), Verdict.REJECTED),
        (figures(60, scratch=32, library_bytes=32, work={"scratch": 0}), figures(60), "rejected"),
        (figures(104), figures(104, work={"instructions": 900}), Verdict.CONFIRMED),
        (figures(104), figures(104, work={"instructions": 970}), Verdict.REJECTED),
        (figures(96), figures(104, work={"instructions": 900}), Verdict.TRADE),
        (figures(128, spill=400), figures(250), Verdict.CONFIRMED),
        (figures(128, spill=400), figures(250, spill=300), Verdict.TRADE),
        (figures(128, spill=8), figures(250), Verdict.TRADE),
    ],
)
def test_verdicts_on_amd(before, after, verdict):
    judgement = judge([(before, after)], [PLAIN], LARGE)
    assert judgement.verdict == verdict
    assert verdict == "rejected" or "the compiler's figures" in judgement.reason


@pytest.mark.parametrize(
    ("before", "after", "verdict", "words"),
    [
        (nvidia(112), nvidia(80, instructions=736), "confirmed", "22% less work and 8 more warps"),
        (nvidia(112, waits=30), nvidia(112, waits=15), "confirmed", "memory 50% less often"),
        (nvidia(40, scratch=400), nvidia(40), "confirmed", "needs no scratch"),
        (nvidia(112), nvidia(80), "trade", "more warps alone"),
        (nvidia(40, spill=8), nvidia(40), "trade", "too seldom accessed"),
        (nvidia(64, spill=400), nvidia(128), "trade", "occupancy falls from 32 to 16"),
        (nvidia(40, scratch=400), nvidia(40, instructions=1100), "trade", "10% more instructions"),
        (nvidia(112), nvidia(80, instructions=900, waits=8), "trade", "loads are in flight"),
        (nvidia(112), nvidia(110, instructions=980), "rejected", "saves too little"),
    ],
)
def test_verdicts_on_nvidia(before, after, verdict, words):
    judgement = judge([(before, after)], [PLAIN], LARGE)
    assert judgement.verdict == verdict
    assert words in f"{judgement.reason} {judgement.cost}"
    assert ("`regfix tune`" in judgement.reason) == (verdict == "trade")


def test_the_same_figures_get_the_same_verdict_from_any_fix_but_one_with_a_cost():
    fixes = [[], [PLAIN], [MATH], [Fix("", (), cap=64)]]
    for after in nvidia(64), nvidia(64, instructions=800), nvidia(112, instructions=990):
        assert len({judge([(nvidia(112), after)], each, LARGE) for each in fixes}) == 1
    costly = Fix("", (), cost="slower loads")
    judgement = judge([(nvidia(112), nvidia(64, instructions=800))], [costly], LARGE)
    assert (judgement.verdict, judgement.cost) == ("trade", "slower loads")


def test_a_spill_counts_by_how_often_it_is_accessed():
    spilling = (figures(80, spill=8, arch="sm_90", work={"scratch": n}) for n in (2, 200))
    cold, hot = (judge([(before, nvidia(80))], [PLAIN], LARGE) for before in spilling)
    assert (cold.verdict, hot.verdict) == ("trade", "confirmed")
    assert hot.gain > cold.gain


@pytest.mark.parametrize("arch", ["gfx90a", "sm_90"])
def test_ending_a_spill_with_more_scratch_accesses_is_not_even_a_trade(arch):
    before = figures(128, spill=200, arch=arch)
    for accesses, verdict in ((51, "rejected"), (40, "trade")):
        after = figures(40, scratch=512, arch=arch, work={"scratch": accesses})
        assert judge([(before, after)], [PLAIN], LARGE).verdict == verdict


@pytest.mark.parametrize(
    ("trips", "fix", "verdict"),
    [
        (8, PLAIN, "rejected"),
        (32, PLAIN, "rejected"),
        (8, MATH, "rejected"),
        (32, MATH, "confirmed"),
    ],
)
def test_a_loop_that_only_seems_shorter_is_no_gain(trips, fix, verdict):
    """Every count has halved, as it does when the unrolling of a loop is guessed wrong."""
    loop = replace(USUAL, guessed_loops=1, guessed_trips=32)
    halved = replace(loop.times(0.5), guessed_trips=trips)
    pair = tuple(figures(80, arch="sm_90", work=vars(each)) for each in (loop, halved))
    assert judge([pair], [fix], LARGE).verdict == verdict


def test_occupancy_is_in_doubt_where_dynamic_shared_memory_is_unknown():
    pair = tuple(figures(registers, dynamic_shared_bytes=None) for registers in (104, 96))
    judgement = judge([pair], [PLAIN], LARGE)
    assert judgement.verdict == "trade" and "dynamic shared memory" in judgement.cost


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


def test_a_loss_on_intel_says_that_its_bytes_are_for_a_work_item():
    clean = replace(figures(None, arch="pvc").resources, grf_mode=128, compiler_waves=8)
    pair = measured(clean, None), measured(replace(clean, spill_bytes=640), None)
    assert "spills rise from 0 to 20 bytes a work-item" in judge([pair], [PLAIN], LARGE).cost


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
