"""Each grid against a naive version of its toolkit's rule. tests/consumers has the toolkits themselves."""

import math

import numpy as np
import pytest
import torch

import onthefly_sim as ots
from onthefly_sim.labels.targets import Targets
from onthefly_sim.timeline import Timeline

RATE, WIDTH = 16_000, 3


def timelines(count=60):
    """Random ones. A third have all their times on a 5 ms grid, where roundings meet ties."""
    rng = np.random.default_rng(0)
    for number in range(count):
        unit = 80 if number % 3 == 0 else 1
        length = int(rng.integers(8_000, 60_000)) // unit
        rows = []
        for column in range(WIDTH):
            edges = np.sort(rng.choice(length + 1, 2 * rng.integers(0, 5), replace=False))
            if len(edges) and rng.random() < 0.4:
                edges[[0, -1]] = 0, length
            rows += [(column, start * unit, end * unit) for start, end in edges.reshape(-1, 2)]
        yield np.array(sorted(rows, key=lambda row: row[1]), np.int64).reshape(-1, 3), length * unit


def mask(timeline, size, span):
    found = np.zeros((size, WIDTH))
    for column, start, end in timeline.tolist():
        first, stop = span(start, end)
        found[max(first, 0) : max(stop, 0), column] = 1
    return found


def by_sample(timeline, length):
    return mask(timeline, length, lambda start, end: (start, end))


def plain(timeline, length):
    active = by_sample(timeline, length)
    return np.array([active[at : at + 1280].mean(0) for at in range(0, length, 1280)]) >= 0.5


def sortformer(timeline, length):
    steps = mask(timeline, round(length / RATE * 100), lambda *times: [int(t / RATE * 100) for t in times])
    count = math.ceil(math.ceil(length / 160) / 8)
    frames = [steps[max(8 * i - 5, 0) : 8 * i + 4 if i < count - 1 else None] for i in range(count)]
    return np.array([frame.mean(0) for frame in frames]) > 0.5


def nemo_vad(timeline, length):
    found = np.zeros((math.ceil(length / 320), WIDTH))
    for column, start, end in timeline.tolist():
        for frame in range(len(found)):
            if start / RATE <= frame * 0.02 <= start / RATE + (end - start) / RATE:
                found[frame, column] = 1
    return found


def pyannote(timeline, length):
    def span(start, end):
        return round((start - 495.5) / 270), round((end - 495.5) / 270) + 1

    return mask(timeline, (length - 991) // 270 + 1, span)


def eend(timeline, length):
    return mask(timeline, math.ceil(length / 160), lambda *times: [round(t / RATE / 0.01) for t in times])[
        ::10
    ]


def lhotse(timeline, length):
    count = (length + 80) // 160

    def span(start, end):
        return round(start / RATE / 0.01), round(end / RATE / 0.01) if end < length else count

    return mask(timeline, count, span)


def dicow(timeline, _):
    return by_sample(timeline, 30 * RATE).reshape(-1, 320, WIDTH).mean(1)


@pytest.mark.parametrize("naive", [plain, sortformer, nemo_vad, pyannote, eend, lhotse, dicow])
def test_format(naive):
    cases = list(timelines())
    targets, vad, counts = Targets(format=naive.__name__).grid.frames(
        [Timeline(rows) for rows, _ in cases], [length for _, length in cases], RATE, WIDTH
    )
    for row, (timeline, length) in enumerate(cases):
        expected = naive(timeline, length)
        assert counts[row] == len(expected)
        np.testing.assert_allclose(targets[row, : counts[row]], expected, atol=1e-6)
        assert not targets[row, counts[row] :].any()
        anybody = naive(timeline * (0, 1, 1), length)[:, 0]
        np.testing.assert_allclose(vad[row, : counts[row]], anybody, atol=1e-6)


@pytest.mark.parametrize(("field", "step", "padding"), [(400, 320, 0), (512, 160, 256), (100, 333, 20)])
def test_own_model_matches_torch_pooling(field, step, padding):
    seconds = {"frame_length": field / RATE, "frame_shift": step / RATE, "padding": padding / RATE}
    settings = Targets(**seconds, frame_count="whole", soft=True)
    for timeline, length in timelines(15):
        active = torch.from_numpy(by_sample(timeline, length).T)
        expected = torch.nn.functional.avg_pool1d(active, field, step, padding, count_include_pad=False)
        np.testing.assert_allclose(
            settings.grid.frames([Timeline(timeline)], [length], RATE, WIDTH)[0][0], expected.T, atol=1e-6
        )


def test_sortformer_at_10_ms_is_the_mask_itself():
    targets = Targets(format="sortformer", frame_shift=0.01).grid.frames(
        [Timeline(np.array([[0, 400, 900]]))], [1280], RATE, 1
    )
    assert targets[0].ravel().tolist() == [0, 0, 1, 1, 1, 0, 0, 0]


def test_a_new_format_brings_its_own_grid(tmp_path):
    config = ots.Config(targets={"frame_shift": 0.02, "soft": True, "width": 8})
    assert config.replace(targets={"format": "pyannote"}).targets == Targets(format="pyannote", width=8)
    assert config.replace(targets={"width": 6}).targets.frame_shift == 0.02

    path = tmp_path / "config.yaml"
    ots.Config().save(path)
    assert ots.Config.load(path) == ots.Config()
    path.write_text(path.read_text().replace("format: plain", "format: lhotse"))
    assert ots.Config.load(path).targets.frame_shift == 0.01


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"format": "nemo"}, "did you mean .nemo_vad."),
        ({"format": "sortformer", "frame_shift": 0.025}, "multiple of 0.01"),
        ({"format": "pyannote", "soft": True}, "rule: share"),
        ({"rounding": "down"}, "no resolution"),
        ({"frame_shift": 0}, "frame_shift"),
        ({"padding": 1}, "padding"),
        ({"frame_length": 100, "frame_count": "whole"}, "holds no frame"),
    ],
)
def test_impossible_settings(targets, message):
    with pytest.raises(ots.ConfigError, match=message):
        ots.Config(targets=targets)
