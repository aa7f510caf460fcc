"""The GPU's half of collate. Without a GPU its calls are traced on tensors that hold no data."""

from collections.abc import Mapping

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import onthefly_sim as ots
from benchmarks.gpu import check_against_cpu, gpu_dataset
from onthefly_sim.labels.formats import FORMATS
from tests.data.training import Interrupted, seen, train

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.fft_shapes = [], set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if not function.is_view:
            self.names.append(str(function))
        if "_fft_" in str(function):
            self.fft_shapes.add((str(function), args[0].shape))
        return function(*args, **kwargs or {})


def trace(dataset, indices, calls):
    """Mix on the meta device, where reading a value back or mixing in a CPU tensor raises."""
    batch = dataset.collate([dataset.session(index) for index in indices], "cuda")
    batch = batch.map(lambda tensor: tensor.to("meta"))
    with calls:
        return batch.mix()


def test_the_calls_do_not_grow_with_the_batch_or_its_turns_and_read_nothing_back(corpus):
    settings = {
        "speed": [0.9, 1.1],
        "noise": {"prob": 1},
        "channel": {"prob": 1},
        "stems": True,
        "anechoic": True,
    }
    counts = []
    for duration, size in [(10, 4), (10, 4), (60, 16)]:
        calls = Calls()
        signals = trace(gpu_dataset(corpus, ots.Config(duration=duration, **settings)), range(size), calls)
        assert signals.stems.shape == (size, 4, duration * 16000)
        counts.append(len(calls.names))
    # The first batch also uploads the noise and two constant tables.
    assert counts[1] == counts[2]


def test_fft_shapes_repeat_between_batches(corpus):
    dataset, calls = gpu_dataset(corpus, ots.Config(duration=30)), Calls()
    for first in range(0, 30 * 16, 16):
        trace(dataset, range(first, first + 16), calls)
    assert len(calls.fft_shapes) <= 12


@needs_gpu
@pytest.mark.parametrize("triton", [True, False])
def test_cuda_agrees_with_the_cpu_in_deterministic_mode_under_autocast_without_a_sync(
    corpus, triton, monkeypatch
):
    if not triton:
        monkeypatch.setattr("onthefly_sim.render.backends.device.triton_kernels", lambda device: None)
    assert check_against_cpu(corpus, torch.device("cuda")) < 1e-4


def test_the_gpu_check_itself_passes_on_the_cpu(corpus):
    assert 0 < check_against_cpu(corpus, torch.device("cpu")) < 1e-4


@needs_gpu
@pytest.mark.parametrize("resident", [False, True])
def test_workers_deliver_on_cuda(corpus, resident):
    dataset = gpu_dataset(corpus, ots.Config(duration=90, noise={"prob": 1}), 48, resident)
    dataset.set_epoch(0)
    for on_gpu, on_cpu in zip(
        *(ots.SessionLoader(dataset, 16, 2, device) for device in ("cuda", "cpu")), strict=True
    ):
        assert on_gpu.audio.is_cuda
        assert torch.equal(on_gpu.targets.cpu(), on_cpu.targets)
        torch.testing.assert_close(on_gpu.audio.cpu(), on_cpu.audio, atol=1e-4, rtol=0)


@needs_gpu
@pytest.mark.parametrize("name", sorted(set(FORMATS) - {"lhotse"}))
def test_a_plain_data_loader_delivers_each_format_on_cuda(corpus, name):
    dataset = gpu_dataset(corpus, ots.Config(duration=10, targets={"format": name}), 8)
    loader = torch.utils.data.DataLoader(
        dataset, 4, num_workers=2, collate_fn=dataset.collate, pin_memory=True
    )
    batches = [batch.to("cuda") for batch in loader]
    assert len(batches) == 2
    for batch in batches:
        expected = dataset.collate([dataset.session(index) for index in batch.index.tolist()], "cpu").to(
            "cpu"
        )
        fields = [dict(one) if isinstance(one, Mapping) else tuple(one) for one in (batch, expected)]
        assert batch.audio.is_cuda
        torch.testing.assert_close(*fields, atol=1e-4, rtol=0, check_device=False)


@needs_gpu
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("via", ["module", "loader"])
def test_lightning_trains_on_cuda_and_resumes_to_the_same_weights(store, tmp_path, via):
    options = {"via": via, "workers": 2, "accelerator": "cuda", "precision": "bf16-mixed"}
    whole = train(store, tmp_path / "whole", **options)
    with pytest.raises(Interrupted):
        train(store, tmp_path / "parts", die_at=6, **options)
    resumed = train(store, tmp_path / "parts", resume=tmp_path / "parts" / "step=6.ckpt", **options)
    assert seen(tmp_path / "parts") == seen(tmp_path / "whole")
    assert torch.equal(resumed, whole)
