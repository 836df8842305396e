"""Which of a kernel's measured variants is applied, and which are timed."""

from dataclasses import dataclass, replace

from regfix.fix import Fix
from regfix.gpu.architectures import parse_target
from regfix.gpu.resources import Resources
from regfix.gpu.work import Work
from regfix.search.kernel import Kernel, measured
from regfix.search.model import Workload
from regfix.search.paring import pare
from regfix.search.results import Permission, Results
from regfix.search.shortlist import shortlist

WORK = Work(instructions=9000, loads=50)
BEFORE = Resources(parse_target("sm_90"), "k", "k", 112, code_bytes=9000, work=WORK)
EVERYTHING = Permission(unsafe=True, trades=True)


@dataclass(frozen=True)
class Edit:
    """As much of a candidate as ranking reads."""

    order: int
    rule: str = "restrict"
    cost: str | None = None
    size: int = 1
    assumption: str | None = None
    simpler: tuple = ()

    @property
    def fix(self):
        simpler = tuple(each.fix for each in self.simpler)
        return Fix("", (), self.assumption, cost=self.cost, simpler=simpler)


def new_results():
    return Results(Kernel(None, lambda: Workload(256), (measured(BEFORE, 256),), ()))


def record(results, edits, before=BEFORE, loads=50, instructions=9000, **figures):
    figures["work"] = Work(instructions=instructions, loads=loads)
    pair = measured(before, 256), measured(replace(before, **figures), 256)
    results.record(frozenset(edits), [pair])


def test_paring_keeps_an_edit_that_only_saves_loads():
    sheds, saves_loads, idle = edits = [Edit(number) for number in range(3)]
    results = new_results()

    def measure(variant):
        registers = 80 if sheds in variant else 112
        record(results, variant, registers=registers, loads=31 if saves_loads in variant else 35)

    measure(edits)
    for variants in pare(results, EVERYTHING, 8):
        for variant in variants:
            measure(variant)
    assert results.winners(EVERYTHING)[0].variant == set(edits) - {idle}


def test_what_an_option_would_offer_is_pared_too():
    edits = [Edit(number, assumption="nothing overlaps it") for number in range(7)]
    results = new_results()
    record(results, edits, instructions=6000)
    for variants in pare(results, Permission(unsafe=False, trades=False), 8):
        for variant in variants:
            record(results, variant, instructions=6000 if edits[4] in variant else 9000)
    assert results.winners(Permission(unsafe=True, trades=False))[0].variant == {edits[4]}


def test_a_winner_that_is_hard_to_read_gives_way_to_its_part_that_gains_as_much():
    idle, enough = parts = Edit(1), Edit(2)
    scattered, results = Edit(0, cost="it scatters", size=8, simpler=parts), new_results()
    plain = Permission(unsafe=False, trades=False)
    record(results, [scattered], instructions=6000)
    assert not results.winners(plain)
    for variants in pare(results, plain, 8):
        for variant in variants:
            record(results, variant, instructions=9000 if idle in variant else 6000)
    assert [entry.variant for entry in results.winners(plain)] == [{enough}]


def test_a_long_patch_has_to_gain_more_than_a_short_one():
    short, long = Edit(0), Edit(1, "schedule", size=60)
    for instructions, winner in ((5400, short), (4000, long)):
        results = new_results()
        record(results, [short], instructions=6000)
        record(results, [long], instructions=instructions)
        assert results.winners(EVERYTHING)[0].variant == {winner}


def test_rolling_a_loop_does_not_count_as_saving_loads():
    parks, rolls = Edit(0, "shared-spill", "slower memory"), Edit(1, "unroll", "less overlap")
    results = new_results()
    record(results, [parks], registers=80)
    record(results, [parks, rolls], registers=80, loads=10)
    assert results.winners(EVERYTHING)[0].variant == {parks}


def test_a_bloated_variant_neither_wins_nor_leads_the_search():
    lean, bloated = Edit(0), Edit(1)
    results = new_results()
    record(results, [lean], registers=80)
    record(results, [bloated], registers=64, instructions=27000)
    assert [entry.variant for entry in results.winners(EVERYTHING)] == [{lean}]
    assert results.leaders(bool)[0].variant == {lean}


def test_relief_is_offered_where_the_extra_work_may_be_only_a_wrong_guess():
    loop = Work(instructions=900, arithmetic=300, guessed_loops=1, guessed_trips=8)
    before = replace(BEFORE, work=loop)
    longer = replace(loop.times(4), guessed_trips=32)
    for work, is_offered in ((longer, True), (replace(longer, arithmetic=300), False)):
        results, after = new_results(), replace(before, registers=80, work=work)
        results.record(frozenset([Edit(0)]), [(measured(before, 256), measured(after, 256))])
        assert ["may do" in e.judgement.cost for e in results.winners(EVERYTHING)] == [
            True
        ] * is_offered


def test_on_intel_relief_is_offered_though_the_unrolled_code_is_far_longer():
    before = replace(BEFORE, target=parse_target("pvc"), registers=None, work=None, grf_mode=128)
    before = replace(before, scratch_bytes=4096, simd_width=32, compiler_waves=8)
    after, results = replace(before, scratch_bytes=0, code_bytes=90000), new_results()
    results.record(frozenset([Edit(0)]), [(measured(before, 256), measured(after, 256))])
    [winner] = results.winners(EVERYTHING)
    assert winner.judgement.verdict == "trade" and "may do" in winner.judgement.cost


def test_an_edit_that_adds_little_to_the_gain_is_left_out():
    pays, rides = Edit(0), Edit(1)
    for instructions in range(7000, 7400, 50):
        results = new_results()
        record(results, [pays], instructions=instructions)
        record(results, [pays, rides], instructions=instructions - 100)
        assert results.winners(Permission(False, False))[0].variant == {pays}


def test_the_variant_with_least_scratch_is_timed_though_it_spills_more():
    before = replace(BEFORE, registers=255, spill_bytes=1000, scratch_bytes=2500)
    results = new_results()
    for number in range(30):
        record(results, [Edit(number)], before, spill_bytes=996 - 4 * number)
    record(results, [Edit(30)], before, spill_bytes=4400, scratch_bytes=2100)
    assert {Edit(30)} in [entry.variant for entry in shortlist(results, unsafe=False)]
