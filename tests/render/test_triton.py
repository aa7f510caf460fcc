"""The Triton kernels: compiled where there is a GPU, and otherwise in Triton's interpreter."""

import sys

import pytest
import torch

import onthefly_sim as ots
from benchmarks.gpu import gpu_dataset
from onthefly_sim.render.backends import device

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CASES = {
    "lengths and stems": {
        "duration": [1.5, 3],
        "stems": True,
        "anechoic": True,
        "levels": {"session_db": -3},
    },
    "noise": {"noise": {"prob": 0.7, "in_room": 0.5, "events": {"per_minute": 60}}},
    "speed and band": {"speed": [0.9, 1], "channel": {"prob": 0.5, "codec": None}, "sample_rate": 22050},
    "array": {"noise": {"prob": 1}},
    "nobody speaks": {"duration": 60, "silence": 0.97, "crop": 0.2},
}


@pytest.fixture
def kernels():
    return pytest.importorskip("onthefly_sim.render.backends.triton_kernels", reason="needs Triton")


@pytest.mark.parametrize("broken", ["add_spans", "filter_and_sum"])
def test_the_check_at_first_use_passes_the_kernels_and_notices_a_wrong_one(kernels, broken, monkeypatch):
    device.compare_with_torch(kernels, torch.device(DEVICE))
    right = getattr(kernels, broken)
    monkeypatch.setattr(kernels, broken, lambda first, second, *rest: right(first, second.roll(1), *rest))
    with pytest.raises(ArithmeticError, match="differ"):
        device.compare_with_torch(kernels, torch.device(DEVICE))


@pytest.mark.parametrize("case", CASES)
def test_the_kernels_agree_with_the_cpu(corpus, case, kernels, monkeypatch):
    monkeypatch.setattr(device, "triton_kernels", lambda _: kernels)
    config = ots.Config(**{"duration": 2.01, "speakers": 2} | CASES[case])
    dataset = gpu_dataset(corpus, config, channels=3 if case == "array" else 1)
    made = [dataset.session(index) for index in range(3)]
    found, expected = dataset.collate(made, "cuda").to(DEVICE), dataset.collate(made, "cpu")
    for name in ("audio", "stems", "noise", "anechoic"):
        torch.testing.assert_close(
            getattr(found, name), getattr(expected, name), atol=1e-5, rtol=0, check_device=False
        )


def test_without_triton_a_gpu_gets_the_torch_calls_and_a_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "onthefly_sim.render.backends.triton_kernels", None)
    with pytest.warns(UserWarning, match="Triton does not run"):
        assert device.triton_kernels.__wrapped__(torch.device("cuda")) is None
