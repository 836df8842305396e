import pytest
from support.command import HIP, git, lay_out

from regfix.errors import RegfixError
from regfix.project.files import MAX_BYTES
from regfix.project.project import Project
from regfix.project.settings import Settings

KERNEL = "__global__ void k(float* p) { p[0] = 1; }\n"
PORTABLE = "#ifdef __HIPCC__\n" + HIP + "#else\n#include <cuda_runtime.h>\n#endif\n"


def project(root, files, **settings):
    return Project(lay_out(root, files), Settings(**settings))


def names(paths, root):
    return [str(path.relative_to(root)) for path in paths]


def test_folders_are_walked_as_git_would(tmp_path):
    files = dict.fromkeys(
        ["a.cu", "gen.cu", "build/x.cu", "src/gen.cu", "src/b.hip", "src/old/c.h", "d [1].cpp"], ""
    )
    rules = {
        ".gitignore": b"\xef\xbb\xbfbuild/\r\ngen.cu\r\n\\\r\n",
        "src/.gitignore": "!gen.cu\n/old",
    }
    found = names(project(tmp_path, files | rules).expand([tmp_path]), tmp_path)
    assert found == ["a.cu", "d [1].cpp", "src/b.hip", "src/gen.cu"]
    git(tmp_path, "init", "-q")
    assert (
        git(tmp_path, "ls-files", "-o", "--exclude-standard", ":!*.gitignore").splitlines() == found
    )


def test_what_is_named_is_kept_and_what_is_foreign_is_not(tmp_path):
    files = [
        "b/x.cu",
        "o/CMakeFiles/id.cu",
        "env/pyvenv.cfg",
        "env/include/h.h",
        "lib/t.cu",
        "k.cu",
    ]
    p = project(tmp_path, dict.fromkeys(files, "") | {".gitignore": "b"}, exclude=("lib",))
    (tmp_path / "link.cu").symlink_to("k.cu")
    (tmp_path / "loop").symlink_to(".")
    assert names(p.expand([tmp_path]), tmp_path) == ["k.cu"]
    named = p.expand([tmp_path / "b", tmp_path / "lib/t.cu", tmp_path / "gone.cu"])
    assert names(named, tmp_path) == ["b/x.cu", "gone.cu", "lib/t.cu"]


def test_a_proof_sees_excluded_included_and_unreadable_files(tmp_path):
    launch = "void f() { k<<<1, 1>>>(0); }"
    files = {
        "k.cu": KERNEL + '#include "launches.def"',
        "launches.def": launch,
        "lib/use.cu": launch,
        "wide.cu": launch.encode("utf-16"),
        "other.cu": "int k2, ak;",
    }
    found = project(tmp_path, files, exclude=("lib",)).mentions("k")
    assert names(found, tmp_path) == ["k.cu", "launches.def", "lib/use.cu", "wide.cu"]


def test_a_proof_sees_a_tracked_file_that_is_ignored(tmp_path):
    p = project(tmp_path, {".gitignore": "test*", "test_a.cu": KERNEL, "test_b.cu": KERNEL})
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", "-f", "test_a.cu")
    assert names(p.mentions("k"), tmp_path) == ["test_a.cu"]


def test_an_unreadable_header_in_a_folder_counts_only_if_it_has_gpu_code(tmp_path):
    files = {"resource.h": "#define ICON 1".encode("utf-16"), "k.h": KERNEL.encode("utf-16")}
    assert names(project(tmp_path, files).expand([tmp_path]), tmp_path) == ["k.h"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x7fELF\2\1\1\0\0\0", "binary"),
        (KERNEL.encode("utf-16"), "UTF-16"),
        (KERNEL.encode("utf-16-be"), "UTF-16"),
        (b" " * (MAX_BYTES + 1), "over the size limit of 8 MiB"),
    ],
    ids=["binary", "marked", "unmarked", "large"],
)
def test_a_file_that_is_no_source_is_refused(tmp_path, data, cause):
    with pytest.raises(RegfixError, match=f"k.cu: .*{cause}"):
        project(tmp_path, {"k.cu": data}).read(tmp_path / "k.cu")


def test_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "k.cu").symlink_to("k.cu")
    p = project(tmp_path, {})
    [path] = p.expand([tmp_path / "k.cu"])
    assert p.includers(path) == []
    with pytest.raises(RegfixError, match="too many levels of symbolic links"):
        p.units(path)


def test_includes_are_followed_through_every_branch_and_folder(tmp_path):
    main = """
        #if A
        #include "a.h"
        #else
        #  include <lib/b.h>
        #endif
        // #include "commented.h"
        #include "cuda_runtime.h"
        #include "math.h"
        #include "vendor.h"
        #include "toolkit.h"
        #include "lost.h"
        #include CHOSEN
    """
    outside = {"ext/lib/b.h": '#include "../c.h"', "ext/c.h": '#include "lib/b.h"'}
    lay_out(tmp_path, outside | {"sys/vendor.h": "", "kit/cuda_runtime.h": "", "kit/toolkit.h": ""})
    flags = ("-I", "../ext", "-isystem", "../sys", "-I../kit", "-include", "first.h")
    p = project(tmp_path / "p", {"m.cu": main, "a.h": "", "first.h": ""}, flags=flags)
    unit = p.unit(tmp_path / "p/m.cu")
    assert names(unit.headers, tmp_path) == ["p/first.h", "p/a.h", "ext/lib/b.h", "ext/c.h"]
    assert set(unit.missing_headers) == {"lost.h", "CHOSEN"}


def test_an_include_that_is_not_found_may_be_any_file_of_that_name(tmp_path):
    files = {
        "include/lib/k.cuh": KERNEL,
        "src/angled.cu": "#include <lib/k.cuh>",
        "src/macro.cu": '#define WHICH "k.cuh"\n#include WHICH',
        "src/other.cu": "#include <sys/k.cuh>",
    }
    p, header = project(tmp_path, files), tmp_path / "include/lib/k.cuh"
    assert names(p.includers(header), tmp_path) == ["src/angled.cu", "src/macro.cu"]
    assert [unit.path for unit in p.units(header)] == [header]


def test_a_header_or_a_part_is_measured_through_the_outermost_gpu_files(tmp_path):
    files = {
        "math.cuh": "__device__ float f() { return 1; }",
        "part.cu": '#include "math.cuh"\n' + KERNEL,
        "main.cu": HIP + '#include "part.cu"',
        "host.cpp": '#include "math.cuh"',
    }
    p = project(tmp_path, files)
    for name in ("math.cuh", "part.cu", "main.cu"):
        assert [(u.path.name, u.dialect) for u in p.units(tmp_path / name)] == [("main.cu", "hip")]
    assert p.units(tmp_path / "host.cpp") == []


def test_unsaved_text_stands_in_for_files(tmp_path):
    buffers = {tmp_path / "m.cpp": b'#include "new.h"', tmp_path / "new.h": (HIP + KERNEL).encode()}
    p = Project(lay_out(tmp_path, {"m.cpp": "int main() {}"}), Settings(), buffers)
    assert p.unit(tmp_path / "m.cpp").dialect == "hip"
    assert p.includers(tmp_path / "new.h") == [tmp_path / "m.cpp"]


@pytest.mark.parametrize(
    ("name", "text", "settings", "dialect"),
    [
        ("k.cu", KERNEL, {}, "cuda"),
        ("k.cu", HIP + KERNEL, {}, "hip"),
        ("k.cu", "// once used hipMalloc and sycl::queue\n" + KERNEL, {}, "cuda"),
        ("k.cu", KERNEL, {"arch": ("gfx90a",)}, "hip"),
        ("k.cu", KERNEL, {"arch": ("gfx90a", "sm_80")}, "cuda"),
        ("k.cu", KERNEL + "void f() { cudaFree(0); }", {"arch": ("gfx90a",)}, "cuda"),
        ("k.cu", KERNEL, {"compiler": ("CC", "-x", "hip")}, "hip"),
        ("k.cu", KERNEL, {"compiler": ("/rocm/bin/hipcc",)}, "hip"),
        ("k.cu", KERNEL, {"flags": ("--offload-arch=gfx942",)}, "hip"),
        ("k.cu", PORTABLE + KERNEL, {}, "cuda"),
        ("k.cu", PORTABLE + KERNEL, {"arch": ("gfx90a",)}, "hip"),
        ("k.cpp", PORTABLE + KERNEL, {"arch": ("sm_80",)}, "cuda"),
        ("k.cpp", HIP + KERNEL, {"arch": ("sm_80",)}, "hip"),
        ("k.cpp", "#include <cuda.h>\n" + KERNEL, {}, "cuda"),
        ("k.hip", KERNEL, {}, "hip"),
        ("k.h", "#ifndef K\n#define K\n" + HIP + KERNEL + "#endif", {"arch": ("sm_80",)}, "hip"),
        ("k.h", "__device__ int f();", {}, "cuda"),
        ("k.cpp", '#include "kernels.h"', {}, "hip"),
        ("k.cpp", "auto f = KOKKOS_LAMBDA(int i) {};", {"arch": ("gfx90a",)}, "hip"),
        ("k.cpp", "auto f = [=] RAJA_DEVICE(int i) {};", {}, "cuda"),
        ("k.cpp", "#include <CL/sycl.hpp>", {"arch": ("gfx90a",)}, "sycl"),
        ("k.cpp", "#include <cuda_runtime.h>\nvoid f() { cudaFree(0); }", {}, None),
        ("k.cpp", "/* __global__ */\n<<<<<<< HEAD\nint main() {}", {"arch": ("sm_80",)}, None),
        ("k.cpp", 'auto banner = "<<< sycl::queue __global__ >>>";', {}, None),
    ],
)
def test_the_dialect_comes_from_content_and_flags(tmp_path, name, text, settings, dialect):
    p = project(tmp_path, {name: text, "kernels.h": HIP + KERNEL}, **settings)
    unit = p.unit(tmp_path / name)
    assert (unit and unit.dialect) == dialect
