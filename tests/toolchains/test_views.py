"""A compile must see every edit, by whatever path it reaches the file, and touch nothing."""

import pytest
from support.toolbox import bench, write

from regfix.errors import CompileError
from regfix.gpu.targets import Dialect
from regfix.project.unit import Unit
from regfix.toolchains import views
from regfix.toolchains.preamble import leading_includes

ARCHES = pytest.mark.parametrize("arch", ["gfx90a", "sm_90"])
HIP = "#include <hip/hip_runtime.h>\n"


def kernel(name):
    return f"#pragma once\n__global__ void {name}(float* p) {{ *p = 1; }}\n"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@ARCHES
def test_every_way_of_including_sees_the_edit(tmp_path, arch):
    root = tmp_path / "my prøject"
    headers = {
        name: write(root / folder / f"{name}.h", kernel(name))
        for name, folder in [
            ("beside", "src"),
            ("searched", "include"),
            ("upward", "other"),
            ("computed", "src"),
            ("linked", "real"),
            ("forced", "other"),
            ("system", "vendor"),
        ]
    }
    write(root / "relay/relay.h", '#include "../other/upward.h"\n')
    write(root / "include/fresh.h", '#include "deeper.h"\n')
    write(root / "include/deeper.h", kernel("deeper"))
    (root / "src/alias").symlink_to(root / "real")
    text = (HIP if arch == "gfx90a" else "") + (
        '#include "beside.h"\n#include <searched.h>\n#include "../relay/relay.h"\n'
        '#define NAME "computed.h"\n#include NAME\n#include "alias/linked.h"\n#include <system.h>\n'
    )
    main = write(root / "src/main.cu", text + kernel("own").partition("\n")[2])
    flags = (f"-I{root}/include", "-isystem", f"{root}/vendor", "-include", str(headers["forced"]))
    if arch == "gfx90a":
        flags = ("-include", "hip/hip_runtime.h", *flags)
    before = snapshot(root)
    view = {path: kernel(f"{name}_edited").encode() for name, path in headers.items()}
    view[main] = main.read_bytes() + b"#include <fresh.h>\n"
    names = bench(main, arch, root=root, flags=flags).measure(view)
    assert set(names) == {"own", "deeper", *(f"{name}_edited" for name in headers)}
    assert snapshot(root) == before


def test_an_edit_that_nvcc_would_miss_is_refused(tmp_path):
    header = write(tmp_path / "k.h", kernel("k"))
    main = write(tmp_path / "main.cu", f'#include "{header}"\n__global__ void own() {{}}\n')
    with pytest.raises(CompileError, match=r"cannot measure an edit to .*k\.h"):
        bench(main, "sm_90").measure({header: kernel("edited").encode()})


@ARCHES
def test_errors_name_the_users_files_and_spare_later_views(tmp_path, arch, commands):
    header = write(tmp_path / "k.h", kernel("k"))
    text = (HIP if arch == "gfx90a" else "") + '#include "k.h"\n__global__ void own() {}\n'
    gpu = bench(write(tmp_path / "main.cu", text), arch)
    assert gpu.measure({header: header.read_bytes() + b"\n"}) == gpu.measure()
    assert ("-include-pch" in commands[-1]) == (arch == "gfx90a")
    with pytest.raises(CompileError, match=f"does not compile for {arch}") as failure:
        gpu.measure({header: b"\nint broken = undeclared;\n"})
    assert f"\n{header}" in str(failure.value)
    assert "undeclared" in str(failure.value)


def test_a_mirror_holds_only_what_is_read(tmp_path):
    main = write(tmp_path / "project/main.cu", "")
    for number in range(50):
        write(tmp_path / f"project/data{number}.txt", "")
    (tmp_path / "scratch").mkdir()
    views.mirror(main, [], {main: b"edited"}, [], tmp_path / "scratch")
    files = [path for path in (tmp_path / "scratch/mirror").rglob("*") if path.is_file()]
    assert [path.read_bytes() for path in files] == [b"edited"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff/* a */\n// b\n#include <cmath> // c\r\nint x;\n#include <map>\n", "<cmath>"),
        ("#define A 1\n#include <math.h>\n#define B 2\n", "A 1 <math.h>"),
        ('#include <map>\n#include "own.h"\n#include <set>\n', "<map> <vector>"),
        ("#include <map>\n#include <own.h>\n#include <set>\n", "<map>"),
        ("#ifdef A\n#include <map>\n#endif\n", ""),
        ("#define A \\\n  1\n#include <map>\n", ""),
        ("// continued \\\n#include <map>\n", ""),
        ("#include <table.inc>\n#include <map>\n", ""),
    ],
)
def test_what_is_precompiled(tmp_path, text, expected):
    own = write(tmp_path / "own.h", "#ifndef OWN\n#define OWN\n#include <vector>\nint y;\n#endif\n")
    unit = Unit(write(tmp_path / "a.cpp", text), Dialect.HIP, tmp_path, headers=(own,))
    words = leading_includes(unit, lambda path: path.read_bytes()).decode().split()
    assert " ".join(word for word in words if not word.startswith("#")) == expected
