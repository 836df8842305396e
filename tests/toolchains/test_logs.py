import pytest

from regfix.toolchains.amd.liveness import live_counts
from regfix.toolchains.logs import Tool, advice, read_log


def remarks(prefix, *fields):
    return [f"{prefix}{field} [-Rpass-analysis=kernel-resource-usage]" for field in fields]


FIGURES = (
    *("    TotalSGPRs: 30", "    VGPRs: 128", "    ScratchSize [bytes/lane]: 48"),
    *("    Occupancy [waves/SIMD]: 4", "    VGPRs Spill: 12", "    LDS Size [bytes/block]: 64"),
)


@pytest.mark.parametrize(
    ("prefix", "place"),
    [
        ("src/a b.cpp:5:1: remark: ", ("src/a b.cpp", 5)),
        ("2025-01-02T03:04:05.1Z \x1b[1ma.cpp:5:1: \x1b[0;1;34mremark: \x1b[0m", ("a.cpp", 5)),
        ("remark: <unknown>:0:0: ", (None, None)),
        ("a.cpp:113:0: ", (None, None)),
    ],
)
def test_amd_remarks(prefix, place):
    lines = ["hipcc --offload-arch=gfx90a -c a.cpp"]
    lines += remarks(prefix, "Function Name: _Z1kPf", *FIGURES)
    (kernel,) = read_log("\r\n".join(lines))
    assert (kernel.name, kernel.target.name, (kernel.file, kernel.line)) == (
        "k(float*)",
        "gfx90a",
        place,
    )
    assert (kernel.sgprs, kernel.registers, kernel.spill_bytes, kernel.waves) == (30, 128, 48, 4)
    assert "spills" in advice(kernel)[0]


@pytest.mark.parametrize(
    "prefix",
    ["#12 34.1{} ", "2026-01-02 03:04:05,10{} INFO ", "Jan 02 03:04:0{} ", "0: ", "[1,0]<stderr>:"],
)
def test_what_a_logger_puts_before_each_line_hides_nothing(prefix):
    lines = remarks("src/a.hip:3:1: remark: ", "Function Name: k", *FIGURES)
    (kernel,) = read_log("\n".join(prefix.format(n) + line for n, line in enumerate(lines)))
    assert (kernel.file, kernel.line, kernel.registers) == ("src/a.hip", 3, 128)


def test_two_compiles_of_one_place_that_interleave_get_no_figures():
    one, two = (remarks("a.h:1:1: remark: ", f"Function Name: {n}", *FIGURES) for n in "ab")
    mixed = [line for pair in zip(one, two, strict=True) for line in pair]
    found = [(k.name, k.is_tangled, k.registers) for k in read_log("\n".join(mixed))]
    assert found == [("a", True, None), ("b", True, None)]
    assert [kernel.registers for kernel in read_log("\n".join(one + two))] == [128, 128]


def test_amd_remarks_interleaved_symbolic_and_of_plain_functions():
    one = remarks("a.cpp:1:1: remark: ", "Function Name: one", *FIGURES)
    two = remarks("b.cpp:1:1: remark: ", "Function Name: two", *FIGURES)
    two = [line.replace("128", "two.num_vgpr") for line in two]
    plain = remarks("c.cpp:1:1: remark: ", "Function Name: plain", *FIGURES[:-1])
    mixed = [line for pair in zip(one, two, strict=True) for line in pair]
    kernels = read_log("\n".join(plain + mixed))
    assert [(kernel.name, kernel.registers) for kernel in kernels] == [("one", 128), ("two", None)]


def test_ptxas_and_nvlink():
    old, caller, linked = read_log("""
ptxas info    : Compiling entry function 'old' for 'sm_35'
ptxas info    : Function properties for old
    32 bytes stack frame, -8 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 30 registers, 48+16 bytes smem, 2 textures
1>ptxas info    : Compiling entry function '_Z1kPf' for 'sm_90'
1>ptxas info    : Function properties for _Z1kPf
1>    8 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads
1>ptxas info    : Used 64 registers, used 0 barriers, 80 bytes cumulative stack size
1>ptxas info    : Function properties for _Z6calleev
1>    0 bytes stack frame, 100 bytes spill stores, 100 bytes spill loads
nvlink info    : Function properties for '_Z1kPf': (target: sm_90)
nvlink info    : used 158 registers, used 0 barriers, 16 stack, 0 bytes smem (target: sm_90)
""")
    assert (old.target, old.spill_bytes, old.shared_bytes, advice(old)) == (None, 0, 48, [])
    assert (caller.registers, caller.spill_bytes, caller.scratch_bytes) == (64, 104, 80)
    assert (linked.tool, linked.registers, linked.target.name) == (Tool.NVLINK, 158, "sm_90")


def test_igc_and_gtpin():
    figures = "compiled SIMD16 allocated 128 regs and spilled around"
    old, new, crowded, starved = read_log(f"""
[pvc] warning: kernel _ZTS5Heavy  {figures} 526
warning: kernel _ZTSN4sycl3_V16detail19__pf_kernel_wrapperI5HeavyEE  {figures} 530
warning: in kernel 'typeinfo name for go()::'lambda'()': {figures} 72
GTPIN WARNING (PID 12): _ZTS5Heavy: Global register allocation failed
GTPIN WARNING (PID 12): _ZTSN2ns1KE: Not enough free registers while scratch-mapped registers
""")
    assert (old.name, old.target.name, old.spilled_registers) == ("Heavy", "pvc", 526)
    assert (new.name, new.simd_width, new.grf_mode) == ("go()::'lambda'()", 16, 128)
    assert "--accept-trades" in advice(new)[0]
    assert (crowded.name, starved.name) == ("Heavy", "ns::K")
    assert "allow_sregs" in " ".join(advice(starved))


def test_a_log_with_no_report():
    assert read_log("make: Nothing to be done\n\0\n" + "a:1:" * 100_000) == []


def test_amd_liveness_follows_loops_and_stores():
    lines = [
        "\tv_mov_b32_e32 v0, 0",
        "\tglobal_load_dwordx2 v[2:3], v0, s[0:1]",
        ".LBB0_1:",
        "\tv_mul_f32_e32 v4, v2, v3",
        "\tv_fmac_f32_e32 v0, v4, v4",
        "\ts_cbranch_scc1 .LBB0_1",
        "\tds_write_b32 v0, v0",
        "\ts_endpgm",
    ]
    assert list(live_counts(lines).values()) == [1, 3, 4, 4, 3, 1, 0]
