"""libclang runs in child processes, which may die."""

import psutil
from support.rules import program_of

from regfix.semantic.clang import session
from regfix.semantic.instances import obstacle_of


def test_a_worker_that_dies_after_other_units_is_replaced(tmp_path):
    def obstacle(name):
        (tmp_path / name).mkdir()
        source = f"__global__ void {name}(float *x) {{ *x = 1; }}"
        return obstacle_of(program_of(tmp_path / name, source, cache=False).kernels[0])

    session._end_workers()
    assert obstacle("first") is None
    (worker,) = (c for c in psutil.Process().children() if "clang.worker" in "".join(c.cmdline()))
    worker.kill()
    assert obstacle("second") is None


def test_a_worker_that_dies_on_its_first_unit_gets_a_second_try(tmp_path):
    session._end_workers()
    source = "__global__ void k(float *x) { *x = 1; }"
    program = program_of(tmp_path, source, cache=False)
    assert program.model().definitions
    (worker,) = (c for c in psutil.Process().children() if "clang.worker" in "".join(c.cmdline()))
    worker.kill()
    assert obstacle_of(program.kernels[0]) is None


def test_a_second_parse_that_numbers_symbols_in_another_way_is_not_believed(tmp_path, monkeypatch):
    def kernel():
        return program_of(tmp_path, "__global__ void k(float *x) { *x = 1; }").kernels[0]

    first = kernel().program.model()
    assert first.definitions
    first._session.close()
    send = session.Session._send

    def renumbering(self, *arguments, **options):
        return send(self, *arguments, **options).replace('"types":[[', '"types":[[0],[', 1)

    with monkeypatch.context() as patch:
        patch.setattr(session.Session, "_send", renumbering)
        patch.setattr(session.Session, "had_passing_fault", False)
        assert "differently a second time" in obstacle_of(kernel())
    assert obstacle_of(kernel()) is None
