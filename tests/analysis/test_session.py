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
