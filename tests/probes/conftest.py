import os
import tempfile
from pathlib import Path

import pytest

from tests.probes.bench import Bench, Knobs
from tests.support.components import nccl_wheel


@pytest.fixture(scope="session")
def _knobs():
    # Not under pytest's own folder, which the probes' user cannot enter. The doubles are, on purpose.
    with tempfile.TemporaryDirectory(prefix="gdrwatch-knobs-") as folder:
        os.chmod(folder, 0o755)
        yield Knobs(Path(folder))


@pytest.fixture
def knobs(_knobs):
    _knobs.reset()
    return _knobs


@pytest.fixture(scope="session")
def _perftest(_knobs, tmp_path_factory):
    return _knobs.compile("ib_write_bw.c", tmp_path_factory.mktemp("bin") / "ib_write_bw")


@pytest.fixture
def perftest(_perftest, knobs, monkeypatch):
    """The ib_write_bw double, first on PATH."""
    monkeypatch.setenv("PATH", f"{_perftest.parent}:{os.environ['PATH']}")
    yield _perftest
    if (knobs.folder / "cuda").exists():
        _perftest.touch()


@pytest.fixture
def rebuild(perftest, knobs):
    """Give the double CUDA ("plain" or "dmabuf"). A new change time has its help read afresh."""

    def with_cuda(kind):
        knobs.set(cuda=kind)
        perftest.touch()

    return with_cuda


@pytest.fixture(scope="session")
def _nccl_doubles(_knobs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lib")
    for unused in ("cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h"):
        (folder / unused).touch()
    shared = ("-shared", "-fPIC", f"-I{folder}")
    _knobs.compile("libcuda.c", folder / "libcuda.so.1", *shared, "-Wl,-soname,libcuda.so.1")
    for version in ("2.21.5", "2.27.7"):
        _knobs.compile(
            "libnccl.c", folder / f"libnccl.so.{version}", *shared, f"-I{nccl_wheel(version)}/include", "-ldl"
        )
    return folder


@pytest.fixture
def libnccl(_nccl_doubles, knobs, monkeypatch):
    """The NCCL double, with the CUDA double on the library path."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(_nccl_doubles))
    return _nccl_doubles / "libnccl.so.2.21.5"


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "root").mkdir()
    return Bench(tmp_path / "root")
