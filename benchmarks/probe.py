"""How much does training data teach a model about real conversations?

    python -m benchmarks.probe TRAIN TEST... [--seeds 0 1 2]

Trains one small fixed network on TRAIN and scores it on each TEST. Each is a folder of 16 kHz WAV or FLAC
files with their RTTM (and, for a TEST, UEM) files anywhere inside, so any simulator's output or real
recordings will do. The network has no augmentation of its own: only the data can change its scores.
It imports nothing of the library. About two CPU minutes a seed.

Scores, in percent, lower is better, on 40 ms frames in windows of 10 s:
    speech   1 - AUROC of somebody against nobody
    overlap  1 - AUROC of two or more against one
    voice    1 - AUROC of two frames of one speaker against two of different speakers, 1 s or more apart
    count    missed plus false speaker time over speaker time: the part of DER that is not confusion
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
import torch
import torch.nn.functional as F
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

RATE, HOP, BANDS = 16000, 320, 64
FRAME, WINDOW = 2 * HOP / RATE, 250
MOST_HOURS, STEPS = 12, 1000
SCORES = ("speech", "overlap", "voice", "count")

Scores = dict[str, float]


def log_mel(audio: np.ndarray) -> Tensor:
    mels = (torch.linspace(0, RATE / 2, 257) / 700).log1p()
    centres = torch.linspace(np.log1p(50 / 700), np.log1p(7600 / 700), BANDS + 2)
    filters = (1 - (mels[:, None] - centres[1:-1]).abs() / (centres[1] - centres[0])).clamp(min=0)
    frames = F.pad(torch.from_numpy(audio), (96, 96)).unfold(0, 512, HOP) * torch.hann_window(512)
    return (torch.fft.rfft(frames).abs().square() @ filters + 1e-8).log().half()


def read_folder(folder: Path) -> Iterator[tuple[Path, np.ndarray, np.ndarray]]:
    """(audio path, activity [frames, speakers], scored [frames]) for each labelled recording."""
    segments, regions = defaultdict(list), defaultdict(list)
    for fields in (line.split() for p in Path(folder).rglob("*.rttm") for line in p.read_text().splitlines()):
        if fields and fields[0] == "SPEAKER":
            segments[fields[1]].append((fields[7], float(fields[3]), float(fields[3]) + float(fields[4])))
    for fields in (line.split() for p in Path(folder).rglob("*.uem") for line in p.read_text().splitlines()):
        if fields:
            regions[fields[0]].append((float(fields[2]), float(fields[3])))
    for path in sorted(p for p in Path(folder).rglob("*") if p.suffix in (".wav", ".flac")):
        if path.stem not in segments or "channels" in path.parts:
            continue
        info = soundfile.info(path)
        assert info.samplerate == RATE, f"{path} is not at 16 kHz"
        times = (np.arange(info.frames // (2 * HOP)) + 0.5) * FRAME
        names = sorted({name for name, _, _ in segments[path.stem]})
        active, scored = (
            np.zeros((len(times), len(names)), bool),
            np.full(len(times), path.stem not in regions),
        )
        for name, start, end in segments[path.stem]:
            active[slice(*times.searchsorted((start, end))), names.index(name)] = True
        for region in regions.get(path.stem, ()):
            scored[slice(*times.searchsorted(region))] = True
        yield path, active, scored


def read_audio(path: Path) -> np.ndarray:
    return soundfile.read(path, dtype="float32", always_2d=True)[0][:, 0].copy()


def lone_speaker(active: np.ndarray) -> np.ndarray:
    """The speaker of each frame that has exactly one, else -1."""
    return np.where(active.sum(1) == 1, active.argmax(1), -1)


class Net(nn.Module):
    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(1, 16, (3, 5), (2, 2), (1, 2)), nn.BatchNorm2d(16), nn.ReLU(),
            nn.Conv2d(16, 16, 3, (1, 2), 1), nn.BatchNorm2d(16), nn.ReLU(),
        )  # fmt: skip
        self.join = nn.Linear(16 * BANDS // 4, width)
        self.steps = (1, 2, 4, 8, 16)
        self.blocks = nn.ModuleList(nn.Linear(3 * width, width) for _ in self.steps)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.steps)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 + 16))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits for 0, 1 and 2+ speakers, and unit voice vectors, from [batch, 2 * frames, bands]."""
        planes = (features - features.mean(1, keepdim=True))[:, None] / 3
        hidden = self.join(
            self.stem(planes.contiguous(memory_format=torch.channels_last)).permute(0, 2, 3, 1).flatten(2)
        )
        for step, block, norm in zip(self.steps, self.blocks, self.norms, strict=True):
            padded = F.pad(norm(hidden), (0, 0, step, step))
            hidden = hidden + F.relu(
                block(torch.cat([padded[:, : -2 * step], padded[:, step:-step], padded[:, 2 * step :]], 2))
            )
        out = self.head(hidden)
        return out[..., :3], F.normalize(out[..., 3:], dim=2)


def pairs(who: Tensor) -> tuple[Tensor, Tensor]:
    """Which pairs of every fifth frame count, and which are one speaker's: two of [batch, 50, 50]."""
    who, places = who[:, 2::5], torch.arange(WINDOW // 5)
    counted = (who[:, :, None] >= 0) & (who[:, None] >= 0) & (places[:, None] - places >= 5)
    return counted, who[:, :, None] == who[:, None]


def likeness(voices: Tensor) -> Tensor:
    return voices[:, 2::5] @ voices[:, 2::5].mT


def load_training(folder: Path) -> list[tuple[Tensor, Tensor]]:
    recordings, frames = [], 0
    for path, active, _ in read_folder(folder):
        if len(active) >= WINDOW and frames * FRAME < MOST_HOURS * 3600:
            labels = np.stack([active.sum(1).clip(max=2), lone_speaker(active)])
            recordings.append((log_mel(read_audio(path)), torch.from_numpy(labels)))
            frames += len(active)
    return recordings


def train(recordings: list[tuple[Tensor, Tensor]], seed: int, steps: int = STEPS) -> Net:
    torch.manual_seed(seed)
    rng, net = np.random.default_rng(seed), Net()
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=steps, pct_start=0.1)
    lengths = np.array([labels.shape[1] for _, labels in recordings])
    for _ in range(steps):
        chosen = [
            (*recordings[i], rng.integers(lengths[i] - WINDOW + 1))
            for i in rng.choice(len(lengths), 16, p=lengths / lengths.sum())
        ]
        features = torch.stack([mel[2 * at : 2 * (at + WINDOW)] for mel, _, at in chosen]).float()
        count, who = torch.stack([labels[:, at : at + WINDOW] for _, labels, at in chosen], 1)
        logits, voices = net(features)
        counted, same = pairs(who)
        errors = F.binary_cross_entropy_with_logits(8 * likeness(voices) - 4, same.float(), reduction="none")
        voice_loss = (
            sum((errors * kind).sum() / kind.sum().clamp(min=1) for kind in (counted & same, counted & ~same))
            / 2
        )
        optimizer.zero_grad()
        (F.cross_entropy(logits.mT, count) + voice_loss).backward()
        optimizer.step()
        schedule.step()
    return net.eval()


def load_test(folder: Path) -> list[np.ndarray]:
    """Back-to-back windows that lie wholly in scored time: audio, speaker counts and lone speakers."""
    windows = []
    for path, active, scored in read_folder(folder):
        audio = read_audio(path)
        for at in range(int(scored.argmax()), len(active) - WINDOW + 1, WINDOW):
            if scored[at : at + WINDOW].all():
                part = active[at : at + WINDOW]
                windows.append(
                    (audio[2 * HOP * at : 2 * HOP * (at + WINDOW)], part.sum(1), lone_speaker(part))
                )
    return [np.stack(column) for column in zip(*windows, strict=True)]


def score(chances: np.ndarray, alike: Tensor, count: np.ndarray, who: np.ndarray) -> Scores:
    """`chances` is [windows, frames, 3] of 0, 1 and 2+ speakers; `alike` is as from `likeness`."""

    def error(truth: np.ndarray, guess: np.ndarray) -> float:
        return (
            100 * (1 - roc_auc_score(truth, guess))
            if WINDOW <= truth.sum() <= len(truth) - WINDOW
            else float("nan")
        )

    counted, same = pairs(torch.from_numpy(who))
    heard = count > 0
    return {
        "speech": error(heard.ravel(), 1 - chances[..., 0].ravel()),
        "overlap": error(count[heard] > 1, chances[..., 2][heard] / (chances[..., 1:].sum(2)[heard] + 1e-12)),
        "voice": error(same[counted].numpy(), alike[counted].numpy()),
        "count": 100 * np.abs(chances.argmax(2) - count).sum() / count.sum(),
    }


@torch.no_grad()
def evaluate(net: Net, test: list[np.ndarray]) -> Scores:
    audio, count, who = test
    outputs = [
        net(torch.stack([log_mel(x) for x in audio[at : at + 32]]).float()) for at in range(0, len(audio), 32)
    ]
    logits, voices = (torch.cat(column) for column in zip(*outputs, strict=True))
    return score(logits.softmax(2).numpy(), likeness(voices), count, who)


def probe(
    training: Path, tests: Sequence[Path], seeds: Sequence[int], steps: int = STEPS
) -> dict[str, Scores]:
    """The mean scores over the seeds for each test by its name, and their mean as `mean`."""
    torch.set_num_threads(1)
    recordings = load_training(training)
    nets, results = [train(recordings, seed, steps) for seed in seeds], {}
    for folder in tests:
        test = load_test(folder)
        runs = [evaluate(net, test) for net in nets]
        results[folder.name] = {name: float(np.mean([run[name] for run in runs])) for name in SCORES}
    results["mean"] = {name: float(np.nanmean([row[name] for row in results.values()])) for name in SCORES}
    return results


def print_table(rows: dict[str, Scores]) -> None:
    print(f"{'':24}" + "".join(f"{name:>9}" for name in SCORES))
    for name, row in rows.items():
        print(f"{name:24}" + "".join(f"{value:9.1f}" for value in row.values()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path)
    parser.add_argument("tests", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--steps", type=int, default=STEPS)
    args = parser.parse_args()
    print_table(probe(args.train, args.tests, args.seeds, args.steps))


if __name__ == "__main__":
    main()
