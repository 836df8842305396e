import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.toolbox import bench, write

from regfix.errors import CompileError
from regfix.system import cache, installs

# With no HIP headers, a compile takes a few hundredths of a second.
BARE = ("-nogpuinc", "-nogpulib")
KERNEL = '#include NAME\n__attribute__((global)) void k(int* p) { asm volatile("" ::: TOP); }\n'


@pytest.fixture
def source(tmp_path):
    # Outside the project and behind a macro, so that only the compiler knows of it.
    write(tmp_path / "system dir/top.h", '#define TOP "v10"\n')
    return write(tmp_path / "project/a.hip", KERNEL)


def registers(source, *flags, arch="gfx90a", view=None, **settings):
    flags = (*BARE, "-DNAME=<top.h>", "-isystem", f"{source.parent.parent}/system dir", *flags)
    return bench(source, arch, flags=flags, **settings).measure(view)["k"].registers


def forbid_processes(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *words, **_: pytest.fail(f"ran {words}"))


def test_a_warm_run_starts_no_process(source, tmp_path, monkeypatch):
    cuda = write(tmp_path / "a.cu", "__global__ void k(float* p) { *p = 1; }\n")
    edited = {source: KERNEL.replace("TOP", '"v20"').encode()}
    broken = {source: b"nonsense;"}

    def run():
        with pytest.raises(CompileError, match="nonsense"):
            registers(source, view=broken)
        return registers(source), registers(source, view=edited), bench(cuda, "sm_90").measure()

    cold = run()
    assert cold[:2] == (11, 21)
    forbid_processes(monkeypatch)
    assert run() == cold


def test_anything_that_went_in_makes_a_miss(source, tmp_path, commands):
    assert registers(source) == 11
    write(tmp_path / "system dir/top.h", '#define TOP "v30"\n')
    assert registers(source) == 31
    for change in (lambda: registers(source, "-DX"), lambda: registers(source, arch="gfx942")):
        commands.clear()
        change()
        assert any("-S" in command for command in commands)
    commands.clear()
    registers(source, cache=False)
    assert len(commands) == 1


def test_a_changed_compiler_makes_a_miss(source, tmp_path):
    clang = installs.installed("amd") / "conda/bin/clang++"
    for top in (40, 50):
        script = f"#!/bin/sh\nexec {clang} --no-default-config --gcc-toolchain=/usr "
        script += f'\'-DHIGH="v{top}"\' "$@"\n'
        wrapper = write(tmp_path / "CC", script, executable=True)
        write(source, KERNEL.replace("TOP", "HIGH"))
        assert registers(source, compiler=(str(wrapper), "-x", "hip")) == top + 1


def test_a_missing_header_is_looked_for_again(source, tmp_path):
    (tmp_path / "system dir/top.h").unlink()
    with pytest.raises(CompileError, match=r"'top\.h' file not found"):
        registers(source)
    write(tmp_path / "system dir/top.h", '#define TOP "v12"\n')
    assert registers(source) == 13


OPTIONAL = KERNEL.replace(
    "#include NAME",
    """#if __has_include(<optional.h>)
#define TOP "v20"
#elif !defined(TOP)
#define TOP "v10"
#endif""",
)


@pytest.mark.parametrize("folder", ["project/include", "system dir"])
def test_a_header_that_was_only_tested_for_makes_a_miss(source, tmp_path, folder):
    assert registers(write(source, OPTIONAL), "-Iinclude") == 11
    write(tmp_path / folder / "optional.h", "")
    assert registers(source, "-Iinclude") == 21


def test_a_new_or_changed_launcher_makes_a_miss(source, tmp_path):
    assert registers(write(source, OPTIONAL)) == 11
    for top in (30, 40):
        script = f'#!/bin/sh\nexec "$@" \'-DTOP="v{top}"\'\n'
        launcher = write(tmp_path / "launch", script, executable=True)
        assert registers(source, launcher=(str(launcher),)) == top + 1


def test_a_file_that_a_compilers_variable_names_makes_a_miss(tmp_path, monkeypatch):
    text = "__global__ void k(int* p) { __shared__ volatile int s[N]; *p = s[*p]; }\n"
    source = write(tmp_path / "a.cu", text)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", f"--options-file {tmp_path}/options")
    for count in (16, 32):
        write(tmp_path / "options", f"-DN={count}")
        assert bench(source, "sm_90").measure()["k"].shared_bytes == 4 * count


def test_threads_share_one_compile(source, tmp_path, commands):
    flags = (*BARE, f'-DNAME="{tmp_path}/system dir/top.h"')
    hip = bench(source, "gfx90a", flags=flags)
    with ThreadPoolExecutor(8) as pool:
        assert len({kernels["k"] for kernels in pool.map(hip.measure, [{}] * 8)}) == 1
    assert sum("-S" in command for command in commands) == 1


def test_a_damaged_or_unwritable_cache_costs_only_time(source, tmp_path, monkeypatch):
    monkeypatch.setenv("REGFIX_CACHE_DIR", str(tmp_path / "cache"))
    registers(source)
    damages = (lambda data: data[:20], lambda _: b'{"a": 1}', lambda d: d.replace(b": 11", b": 12"))
    for damage in damages:
        for entry in (tmp_path / "cache").glob("entries/*/*"):
            entry.write_bytes(damage(entry.read_bytes()))
        assert registers(source) == 11
    monkeypatch.setenv("REGFIX_CACHE_DIR", str(source / "not a folder"))
    assert registers(source) == 11


def test_it_is_bounded_and_clears_only_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("REGFIX_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 256 * 3000)
    theirs = write(tmp_path / "notes.txt", "kept")
    for number in range(20):
        cache.store(f"00{number}", {"text": "x" * 1000})
    assert cache.load("0019")
    assert 1000 < cache.clear() <= 3000
    assert cache.load("0019") is None
    assert list(tmp_path.iterdir()) == [theirs]
