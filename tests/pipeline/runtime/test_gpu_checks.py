"""The GPU here is pretended. The compiler is real."""

import shutil

import pytest
import torch

from infomlp.pipeline import preprocess, train
from infomlp.pipeline.runtime import gpu_checks
from infomlp.pipeline.training.device import Device
from infomlp.storage.errors import ResourceError

NO_CODE = r"no code for the Tesla V100 \(sm_70\), only for sm_75, sm_90"


@pytest.fixture
def old_gpu(monkeypatch):
    ones = torch.ones

    def ones_on_cpu_only(*shape, device=None, **options):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for ...")
        return ones(*shape, device=device, **options)

    monkeypatch.setattr(torch, "ones", ones_on_cpu_only)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90"])


def test_auto_takes_the_cpu_where_torch_has_no_code_for_the_gpu(old_gpu, caplog):
    assert not Device.choose("auto", "float32").is_gpu
    assert "Running on the CPU, since torch" in caplog.text


def test_cuda_is_refused_there_before_anything_is_written(source, shared_store, old_gpu, tmp_path):
    with pytest.raises(ResourceError, match=NO_CODE):
        preprocess(source, tmp_path / "store", device="cuda")
    with pytest.raises(ResourceError, match=NO_CODE):
        train(shared_store, tmp_path / "model", device="cuda")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def with_triton(monkeypatch):
    monkeypatch.setattr(gpu_checks, "find_spec", lambda name: name)
    monkeypatch.delenv("CC", raising=False)
    gpu_checks.require_triton.cache_clear()
    yield
    gpu_checks.require_triton.cache_clear()


def test_a_missing_compiler_is_named_before_any_reading(with_triton, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(gpu_checks, "_kernel_fault", lambda: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "empty.csv").touch()
    with pytest.raises(ResourceError, match="needs a C compiler"):
        preprocess(out=tmp_path / "s", nodes=tmp_path / "empty.csv", edges=tmp_path / "empty.csv", device="cuda")


@pytest.mark.skipif(not shutil.which("gcc"), reason="no gcc")
def test_missing_headers_are_named(with_triton, monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_checks, "_python_headers", lambda: tmp_path)
    with pytest.raises(ResourceError, match=r"Python\.h: No such file.*python3-dev"):
        gpu_checks.require_triton()
    (tmp_path / "Python.h").touch()
    gpu_checks.require_triton()
