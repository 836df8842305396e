"""One module for each programming model: its kernels, its launches and its library."""

from regfix.dialects.cuda import Cuda
from regfix.dialects.sycl import Sycl
from regfix.gpu.targets import Dialect
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.semantic.program import Program

_MODELS = {Dialect.CUDA: Cuda(), Dialect.HIP: Cuda(), Dialect.SYCL: Sycl()}


def program_of(project: Project, unit: Unit) -> Program:
    return Program(project, unit, _MODELS[unit.dialect])
