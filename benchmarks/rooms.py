"""Room and noise banks: how true they are, and what building and drawing cost.

python -m benchmarks.rooms [--responses FOLDER] [--noise FOLDER]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
from pyroomacoustics.experimental import measure_rt60
from scipy import signal

from onthefly_sim.acoustics.noise import Noise, open_noise
from onthefly_sim.acoustics.reverb import Reverb, RoomBank, open_rooms

RATE = 16000
RING = {"count": 8, "layout": "circular"}
TURNS = np.random.default_rng(0).integers(0, 4, 30)


def time_build(title: str, call: str) -> None:
    """Run `call` in a new process, so that imports count."""
    imports = "from onthefly_sim.acoustics.noise import *; from onthefly_sim.acoustics.reverb import *"
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run([sys.executable, "-c", f"{imports}; {call}"], check=True)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
    print(f"build {title}: {time.perf_counter() - wall:.1f} s, {cpu:.1f} s of CPU")


def time_draw(title: str, draw: Callable[[], object]) -> None:
    draw()
    start = time.process_time()
    for _ in range(5000):
        draw()
    print(f"draw {title}: {(time.process_time() - start) / 5000 * 1e6:.0f} us of CPU")


def first_channels(bank: RoomBank) -> list[np.ndarray]:
    """Each room's first response at the first microphone."""
    return [bank.read(members[:1], reverberant=True)[0, 0] for members in bank.index["members"]]


def report_onsets(title: str, bank: RoomBank) -> None:
    responses = first_channels(bank)
    onsets = np.array([np.argmax(np.abs(taps) > 0.1 * np.abs(taps).max()) for taps in responses])
    print(
        f"{title}: first tap within 20 dB of the peak is at most "
        f"{np.abs(onsets - bank.lead).max() / RATE * 1000:.2f} ms from the label; "
        f"mean length {np.mean([len(taps) for taps in responses]) / RATE:.2f} s"
    )


def report_rt60(bank: RoomBank) -> None:
    for decay in (20, 30):
        measured = np.array([measure_rt60(taps, RATE, decay_db=decay) for taps in first_channels(bank)])
        error = np.abs(measured / bank.index["rt60"] - 1)
        print(
            f"RT60 by pyroomacoustics over {decay} dB: {np.mean(error <= 0.2):.1%} of {len(bank)} rooms "
            f"within 20%, median error {np.median(error):.1%}, worst {error.max():.1%}"
        )


def report_delays(bank: RoomBank) -> None:
    errors = []
    for seed in range(100):
        room = bank.draw(np.random.default_rng(seed), TURNS)
        metres = np.linalg.norm(room.geometry.speakers[:, None] - room.geometry.microphones, axis=-1)
        expected = room.lead + (metres - metres[:, :1]) / 343 * RATE
        fine = signal.resample(room.responses[..., :512], 512 * 32, axis=-1)
        near = np.abs(np.arange(512 * 32) / 32 - expected[..., None]) < 3
        errors.append(np.abs((fine * near).argmax(axis=-1) / 32 - expected).max())
    print(f"delays on a ring of 8: at most {max(errors) / RATE * 1e6:.0f} us from the geometry's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--responses", help="a folder of measured responses")
    parser.add_argument("--noise", help="a folder of noise")
    args = parser.parse_args()
    rng = np.random.default_rng(0)

    time_build("default rooms", f"open_rooms(Reverb(), {RATE}, 4)")
    time_build("rooms, ring of 8", f"open_rooms(Reverb(microphones={RING}), {RATE}, 4)")
    time_build("generated noise", f"open_noise(Noise(), {RATE})")
    bank, moving = (open_rooms(Reverb(prob=1, move_prob=chance), RATE, 4) for chance in (0, 0.2))
    report_rt60(bank)
    report_onsets("simulated", bank)
    report_delays(open_rooms(Reverb(prob=1, microphones=RING), RATE, 4))
    time_draw("a room", lambda: bank.draw(rng, TURNS))
    time_draw("a room with moves", lambda: moving.draw(rng, TURNS))
    time_draw("a room and read it", lambda: bank.draw(rng, TURNS).responses)
    if args.responses:
        time_build("measured rooms", f"open_rooms(Reverb(source={args.responses!r}), {RATE}, 4)")
        report_onsets("measured", open_rooms(Reverb(source=args.responses), RATE, 4))
    if args.noise:
        time_build("recorded noise", f"open_noise(Noise(source={args.noise!r}), {RATE})")
    for title, events in (("90 s of noise", None), ("90 s of noise with events", {})):
        noise = open_noise(Noise(prob=1, source=args.noise, events=events), RATE)
        time_draw(title, lambda noise=noise: noise.draw(rng, rng, 90 * RATE, 1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ONTHEFLY_SIM_CACHE"]:
        main()
