"""What must be quick asks clang little or nothing."""

import pytest
from support.command import HIP, lay_out
from support.rules import program_of

from regfix.engine.check import nominated
from regfix.engine.report import report
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.semantic.clang.session import Session
from regfix.server.outline import outline

HELPER = """\
float helper(float x, int at) {
  float table[16];
  for (int k = 0; k < 16; k++) table[k] = k;
  return pow(x, 2.f) + sin(x) * cos(x) + table[at];
}
"""
SOURCES = {
    "k.cu": f"__device__ {HELPER}__global__ void k(float *x) {{ *x = helper(*x, 1); }}",
    "k.cpp": f"{HELPER}void go(sycl::queue q) {{ q.single_task([] {{ helper(1, 1); }}); }}",
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_keystroke_asks_clang_nothing(tmp_path, monkeypatch, name):
    monkeypatch.setattr(Session, "__init__", lambda *_, **__: pytest.fail("clang was asked"))
    project, path = program_of(tmp_path, SOURCES[name], name).project, tmp_path / name
    assert len(outline(project, path).kernels) == 1
    assert "pow-integer" in {each.change.rule for each in nominated(project, path, lambda _: True)}


def test_a_report_reads_only_the_unit_as_built(tmp_path, monkeypatch):
    parsed, start = [], Session.__init__

    def recording(self, request, *arguments, **options):
        parsed.append(request["path"])
        start(self, request, *arguments, **options)

    monkeypatch.setattr(Session, "__init__", recording)
    launch = "void {}(float *x) {{ k<<<1, {}>>>(x); }}\n"
    sizes = "#ifdef WIDE\n#define BLOCK 512\n#else\n#define BLOCK 128\n#endif\n"
    kernel = "__global__ void k(float *x)"
    files = {
        "k.hip": HIP + sizes + kernel + " { *x = 1; }\n" + launch.format("go", "BLOCK"),
        "other.hip": HIP + kernel + ";\n" + launch.format("other", 64),
    }
    project = Project(lay_out(tmp_path, files), Settings(arch=("gfx90a",)))
    (result,) = report(project, [tmp_path / "k.hip"]).kernels
    assert [each.block_size for each in result.before] == [128]
    assert parsed == [str(tmp_path / "k.hip")]
