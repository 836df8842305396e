"""The search, the check and the settling, against a stand-in for the GPU."""

import pytest
from support.command import regfix, snapshot
from support.tuning import (
    GATHER,
    LIBRARY,
    MAIN,
    MORE_IS_FASTER,
    SYMBOL,
    build,
    program,
    runs_in,
    tune,
    tune_gather,
)

CUBE = """\
__global__ void cube(double *out, const double *in) {
  out[threadIdx.x] = pow(in[threadIdx.x], 3.0);
}
"""
CUBE_SYMBOL = "_Z4cubePdPKd"
SMALL_IS_FASTER = "0.5 if size < 1000 else 1"


def only_kernel(done):
    (kernel,) = done.json["kernels"]
    return kernel


def test_more_registers_win_where_they_are_faster(tmp_path):
    done = tune_gather(tmp_path, cost=MORE_IS_FASTER, rules="all")
    kernel = only_kernel(done)
    assert (done.status, kernel["verdict"]) == (1, "faster"), done.err
    assert [change["rule"] for change in kernel["changes"]] == ["occupancy-target"]
    assert kernel["after"][0]["registers"] > kernel["before"][0]["registers"]
    assert kernel["timing"]["speed_up"]["ratio"] == pytest.approx(2)
    assert kernel["timing"]["same_bits"] is True
    assert len(runs_in(tmp_path)) == 3
    assert snapshot(tmp_path)["gather.cu"] == (GATHER + MAIN).encode()
    assert regfix(tmp_path, "apply").status == 0
    assert b"__launch_bounds__(256, " in snapshot(tmp_path)["gather.cu"]


@pytest.mark.parametrize("cost", ["1", "0.99 if registers > 32 else 1", "max(registers, 32)/32"])
def test_no_patch_without_a_real_gain(tmp_path, cost):
    done = tune_gather(tmp_path, cost=cost)
    assert (done.status, done.json["diff"], done.json["speed_up"]) == (0, "", None)
    assert len(only_kernel(done)["timing"]["tried"]) > 2


def test_of_patches_that_tie_the_smallest_is_taken(tmp_path):
    done = tune_gather(tmp_path, cost="0.5 - size * 1e-7 if registers > 32 else 1", rules="all")
    assert len(only_kernel(done)["changes"]) == 1


def test_the_effect_on_all_kernel_time_counts_other_kernels(tmp_path):
    launches = [{"symbol": SYMBOL}, {"symbol": "library_gemm", "microseconds": 300}]
    done = tune_gather(tmp_path, cost=MORE_IS_FASTER, launches=launches)
    rows = [(row["name"], row["launches"], row["share"]) for row in done.json["profile"]["kernels"]]
    assert rows == [("library_gemm", 3, pytest.approx(0.75)), ("gather", 3, pytest.approx(0.25))]
    assert done.json["speed_up"]["ratio"] == pytest.approx(4 / 3.5)


def test_the_search_goes_where_the_time_does(tmp_path):
    cubins = build(tmp_path, {"gather.cu": GATHER + MAIN, "cube.cu": CUBE})
    launches = [{"symbol": CUBE_SYMBOL, "microseconds": 1}, {"symbol": SYMBOL}]
    done = tune(tmp_path, program(tmp_path, cubins, launches))
    tried = {k["name"]: bool(k["timing"]["tried"]) for k in done.json["kernels"]}
    assert tried == {"cube": False, "gather": True}


def test_kernels_of_several_files_share_a_patch_and_its_runs(tmp_path):
    cubins = build(tmp_path, {"gather.cu": GATHER + MAIN, "cube.cu": CUBE})
    launches = [{"symbol": CUBE_SYMBOL}, {"symbol": SYMBOL}]
    cost = f"({SMALL_IS_FASTER}) if 'cube' in symbol else {MORE_IS_FASTER}"
    done = tune(tmp_path, program(tmp_path, cubins, launches, cost=cost))
    assert [kernel["verdict"] for kernel in done.json["kernels"]] == ["faster", "faster"]
    assert done.json["speed_up"]["ratio"] == pytest.approx(2)
    assert len(runs_in(tmp_path)) == 3


def test_a_gain_that_ends_halfway_counts_half(tmp_path):
    launches = [{"symbol": SYMBOL, "times": 10}, {"symbol": SYMBOL, "times": 10, "late": 1}]
    cost = "1 if registers <= 32 or launch.get('late') else 0.5"
    done = tune_gather(tmp_path, cost=cost, launches=launches)
    assert done.json["speed_up"]["ratio"] == pytest.approx(4 / 3)


def test_a_late_launch_that_cannot_be_replayed_does_not_lose_the_patch(tmp_path):
    launches = [{"symbol": SYMBOL, "times": 10}, {"symbol": SYMBOL, "times": 10, "free_bytes": 9}]
    done = tune_gather(tmp_path, cost=MORE_IS_FASTER, launches=launches)
    assert done.json["speed_up"]["ratio"] == pytest.approx(2)


def test_an_unlike_first_launch_does_not_decide(tmp_path):
    launches = [{"symbol": SYMBOL, "blocks": 1, "times": 1}, {"symbol": SYMBOL, "times": 50}]
    cost = "1 if registers <= 32 else 0.2 if launch.get('blocks') == 1 else 1.2"
    assert tune_gather(tmp_path, cost=cost, launches=launches).status == 0


@pytest.mark.parametrize(("on_small", "status"), [(1.1, 1), (3, 0)])
def test_every_kind_of_launch_has_its_weight(tmp_path, on_small, status):
    launches = [{"symbol": SYMBOL, "times": 6}, {"symbol": SYMBOL, "blocks": 8, "times": 4}]
    cost = f"1 if registers <= 32 else {on_small} if launch.get('blocks') == 8 else 0.5"
    done = tune_gather(tmp_path, cost=cost, launches=launches)
    assert done.status == status
    if status:
        assert done.json["speed_up"]["ratio"] == pytest.approx(10 / (3 + 4.4))


def test_a_gain_that_the_real_file_lacks_is_not_claimed(tmp_path):
    done = tune_gather(tmp_path, cost="0.5 if registers > 32 and 'clone' in symbol else 1")
    assert (done.status, only_kernel(done)["verdict"]) == (0, None)
    assert max(each["speed_up"] for each in only_kernel(done)["timing"]["tried"]) > 1.9


def test_where_a_copy_behaves_otherwise_variants_are_made_in_place(tmp_path):
    behaviour = "'wrong' if 'clone' in symbol else 'right'"
    done = tune_gather(tmp_path, cost=MORE_IS_FASTER, behaviour=behaviour)
    assert (done.status, done.json["dropped"]) == (1, [])


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("wrong", "its results differ by"),
        ("faults", "it faults (CUDA_ERROR_ILLEGAL_ADDRESS)"),
        ("hangs", "it hangs"),
        ("refused", "it does not launch"),
    ],
)
def test_a_bad_variant_is_dropped_and_the_search_goes_on(tmp_path, monkeypatch, behaviour, cause):
    monkeypatch.setattr("regfix.replay.replayer.HANG_SECONDS", 1.5)
    done = tune_gather(
        tmp_path,
        cost="32 / registers",
        behaviour=f"'{behaviour}' if 32 < registers <= 40 else 'right'",
    )
    assert done.status == 1, done.err
    assert only_kernel(done)["after"][0]["registers"] > 40
    assert done.json["dropped"] and all(cause in each["cause"] for each in done.json["dropped"])
    assert "occupancy-target" in {c["rule"] for d in done.json["dropped"] for c in d["changes"]}


def test_wrong_mathematics_does_not_spoil_the_other_edits(tmp_path):
    source = GATHER.replace("= sum;", "= pow(sum, 3.0);") + MAIN
    cubins = build(tmp_path, {"gather.cu": source})
    behaviour = "'wrong' if size < 6500 else 'right'"
    command = program(tmp_path, cubins, cost="32 / registers", behaviour=behaviour)
    done = tune(tmp_path, command, "--select", "pow-integer,occupancy-target")
    (dropped,) = done.json["dropped"]
    assert [change["rule"] for change in dropped["changes"]] == ["pow-integer"]
    assert [change["rule"] for change in only_kernel(done)["changes"]] == ["occupancy-target"]


@pytest.mark.parametrize(("options", "status"), [((), 1), (("--tolerance", "0"), 0)])
def test_a_change_in_rounding_is_given_and_held_to_the_tolerance(tmp_path, options, status):
    behaviour = "'rounds' if registers > 32 else 'right'"
    done = tune_gather(tmp_path, *options, cost=MORE_IS_FASTER, behaviour=behaviour)
    timing = only_kernel(done)["timing"]
    assert done.status == status
    if status:
        assert timing["same_bits"] is False and 0 < timing["difference"] < 1e-5


def test_the_originals_own_noise_is_allowed(tmp_path):
    done = tune_gather(tmp_path, cost=MORE_IS_FASTER, behaviour="'racy'")
    timing = only_kernel(done)["timing"]
    assert (done.status, done.json["dropped"]) == (1, [])
    assert timing["noise"] > 1e-4


def test_a_variant_that_is_wrong_only_at_the_first_launch_is_caught(tmp_path):
    launches = [{"symbol": SYMBOL, "times": 1, "first": 1}, {"symbol": SYMBOL, "times": 50}]
    behaviour = "'wrong' if registers > 32 and launch.get('first') else 'right'"
    done = tune_gather(tmp_path, cost=MORE_IS_FASTER, behaviour=behaviour, launches=launches)
    assert done.status == 0
    assert "its results differ" in done.json["dropped"][0]["cause"]


def test_pinned_memory_behind_a_pointer_is_compared_and_restored(tmp_path):
    done = tune_gather(
        tmp_path,
        cost=MORE_IS_FASTER,
        behaviour="'wrong' if registers > 32 else 'right'",
        allocations=["device", "device", "host"],
        launches=[{"symbol": SYMBOL, "arguments": [0, 1], "writes": 2}],
    )
    assert done.status == 0 and "its results differ" in done.json["dropped"][0]["cause"]


class TestASharedHelper:
    SOURCE = "__device__ double cubed(double x) { return pow(x, 3.0); }\n" + "".join(
        f'extern "C" __global__ void {name}(double *a, double *b) {{ a[{at}] = cubed(*b); }}\n'
        for at, name in enumerate(["hot", "cold", "idle"])
    )

    def tuned(self, folder, cold_cost, behaviour="'right'"):
        cubins = build(folder, {"k.cu": self.SOURCE})
        launches = [{"symbol": "hot"}, {"symbol": "cold", "microseconds": 1}]
        cost = f"1 if size > 1000 else {cold_cost} if symbol == 'cold' else 0.5"
        command = program(folder, cubins, launches, cost=cost, behaviour=behaviour)
        return tune(folder, command, "--kernel", "hot", "--select", "pow-integer")

    def test_its_other_kernels_are_checked_and_reported(self, tmp_path):
        done = self.tuned(tmp_path, 1, "'rounds' if symbol == 'cold' and size < 1000 else 'right'")
        found = {k["name"]: (k["verdict"], k["timing"]["same_bits"]) for k in done.json["kernels"]}
        assert found == {"hot": ("faster", True), "cold": (None, False)}
        assert "The patch changes idle, which is not fully checked or timed" in done.err

    def test_none_of_them_may_get_slower(self, tmp_path):
        assert self.tuned(tmp_path, 1.5).status == 0


def test_a_time_limit_keeps_the_best_so_far(tmp_path):
    done = tune_gather(
        tmp_path, "--time-limit", "1e-6", "--select", "occupancy-target", cost=MORE_IS_FASTER
    )
    assert done.status == 1
    assert "The search of gather was ended by --time-limit." in done.json["notes"]


class TestWhatWasSeen:
    BEYOND_64 = "0.5 if registers > 64 else 1"

    def test_a_block_size_that_only_the_run_shows_makes_an_offer(self, tmp_path):
        done = tune_gather(tmp_path, host=LIBRARY, cost=self.BEYOND_64)
        (offer,) = only_kernel(done)["offers"]
        assert (done.status, offer["options"]) == (0, ["--unsafe-fixes"])
        assert offer["speed_up"]["ratio"] == pytest.approx(2)

    def test_it_is_quoted_in_the_assumption(self, tmp_path):
        done = tune_gather(tmp_path, "--unsafe-fixes", host=LIBRARY, cost=self.BEYOND_64)
        (change,) = only_kernel(done)["changes"]
        assert "in the 3 launches of the run, none had more than 256" in change["assumption"]

    def test_a_large_block_rules_out_more_registers(self, tmp_path):
        launches = [
            {"symbol": SYMBOL, "times": 200},
            {"symbol": SYMBOL, "threads": 1024, "times": 1},
        ]
        done = tune_gather(
            tmp_path, "--unsafe-fixes", host=LIBRARY, cost=self.BEYOND_64, launches=launches
        )
        tried = [each["registers"] for each in only_kernel(done)["timing"]["tried"]]
        assert done.status == 0 and 32 < max(tried) <= 64

    def test_an_instantiation_of_another_file_counts(self, tmp_path):
        source = "template <class T>\n" + GATHER.replace("int n", "T n") + LIBRARY
        cubins = build(tmp_path, {"gather.cu": source})
        launches = [
            {"symbol": "_Z6gatherIiEvPfPKfT_"},
            {"symbol": "_Z6gatherIlEvPfPKfT_", "threads": 1024, "microseconds": 1},
        ]
        done = tune(
            tmp_path, program(tmp_path, cubins, launches, cost=self.BEYOND_64), "--unsafe-fixes"
        )
        assert done.status == 0 and only_kernel(done)["timing"]["tried"]

    def test_it_refutes_what_the_user_states(self, tmp_path):
        done = tune_gather(tmp_path, "--block-size", "128", host=LIBRARY, cost=MORE_IS_FASTER)
        assert done.status == 1 and "128" not in done.json["diff"]

    @pytest.mark.parametrize("arguments", [[0, 1, 2], [0, 0, 2]])
    def test_an_overlap_refutes_restrict(self, tmp_path, arguments):
        cubins = build(tmp_path, {"gather.cu": GATHER + LIBRARY})
        launches = [{"symbol": SYMBOL, "arguments": arguments}]
        command = program(tmp_path, cubins, launches, allocations=["device"] * 3)
        advice = only_kernel(tune(tmp_path, command, "--select", "restrict"))["advice"]
        said = "a launch of the run passed one buffer as both `out` and `in`"
        assert any(said in each["message"] for each in advice) == (arguments[1] == 0)


class TestOutput:
    def test_for_reading(self, tmp_path):
        said = " ".join(tune_gather(tmp_path, cost=MORE_IS_FASTER, form="full").out.split())
        assert said.startswith("Kernel time of the run: 300 us on Stand-in GPU 100.0% 300 us 3")
        assert "it ran 2.000 times as fast (2.000 to 2.000 at 95% confidence" in said
        assert "it left the same bits" in said
        assert "all kernels together, by replay, ran 2.000 times as fast" in said

    def test_concise_and_diff(self, tmp_path):
        lines = tune_gather(tmp_path, cost=MORE_IS_FASTER, form="concise").out.splitlines()
        assert "gather.cu:1: gather: it left the same bits" in lines
        done = tune_gather(tmp_path, cost=MORE_IS_FASTER, form="diff")
        assert done.out.startswith("diff --git") and "2.000 times as fast" in done.err

    def test_the_page_plots_each_variant(self, tmp_path):
        tried = only_kernel(tune_gather(tmp_path, cost="32 / registers"))["timing"]["tried"]
        page = tune_gather(tmp_path, cost="32 / registers", form="html").out
        assert page.count("<circle cx=") >= len(tried) == page.count('class="variant')
        assert "time against registers" in page and "Stand-in GPU" in page
