"""One core against other simulators and the two yardsticks: 90 s sessions, 4 speakers, 16 kHz."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import torch

import onthefly_sim as ots
from benchmarks import peers
from benchmarks.yardsticks import fft_round_trip, flac_reader, rate, stream
from onthefly_sim.store import layout

CLEAN = ots.Config.preset("ami", duration=peers.SECONDS, speakers=peers.SPEAKERS)
WET = CLEAN.replace(reverb={"prob": 1}, noise={"prob": 1})
ROUNDS = 9


def write_peer_inputs(corpus: ots.Corpus, folder: Path) -> None:
    """The same speech as FLAC with word times, responses from our own rooms, and three minutes of noise."""
    store, listed = corpus.stores[0], []
    for number, row in enumerate(store.utterances[:2000]):
        path, word_ids = folder / f"{number}.flac", np.arange(row[layout.WORDS]) + row[layout.FIRST_WORD]
        soundfile.write(path, store.samples(number), peers.RATE)
        times = (store.words[word_ids] / peers.RATE).tolist()
        listed.append(
            {
                "path": str(path),
                "speaker": store.speakers[row[layout.SPEAKER]],
                "duration": int(row[layout.SAMPLES]) / peers.RATE,
                "words": [(text, *span) for text, span in zip(store.text(word_ids), times, strict=True)],
            }
        )
    (folder / "speech.json").write_text(json.dumps(listed))
    dataset = ots.SessionDataset(corpus, WET)
    rooms = [dataset.session(index).room for index in range(9)]
    room = sorted(rooms, key=lambda room: room.rt60)[4]
    for number, (response, direct) in enumerate(zip(room.responses, room.direct_responses, strict=True)):
        soundfile.write(folder / f"room{number}.wav", response[0], peers.RATE, "FLOAT")
        soundfile.write(folder / f"room{number}-anechoic.flac", direct[0] / 2, peers.RATE)
    noise = np.random.default_rng(0).normal(0, 0.05, 2 * peers.SECONDS * peers.RATE)
    soundfile.write(folder / "noise.wav", noise, peers.RATE)


def time_peer(python: str, name: str, folder: Path, *location: Path) -> list[float]:
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        # Freed memory is kept, which spares the peers the page faults that we avoid by reusing buffers.
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_TRIM_THRESHOLD_": str(2**30),
    }
    done = subprocess.run(
        [python, peers.__file__, name, folder, *location], capture_output=True, text=True, env=environment
    )
    if done.returncode:
        print(f"{name} failed:\n{done.stderr[-1500:]}")
        return []
    return json.loads(done.stdout.splitlines()[-1])


def plot(rates: dict[str, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 0.9 + 0.4 * len(rates)), layout="constrained")
    colours = ["#2a6fdb"] + ["#a8b0bb"] * (len(rates) - 1)
    for column, (axes, title) in enumerate(
        zip(figure.subplots(1, 2, sharey=True), ("Clean", "Reverb and noise"), strict=True)
    ):
        values = [pair[column] for pair in rates.values()]
        axes.bar_label(
            axes.barh(list(rates), values, color=colours), [f"{value:,.0f}x" for value in values], padding=3
        )
        axes.set(title=title, xticks=[], xlim=(0, 1.25 * max(values)), ylim=(len(rates) - 0.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Audio seconds per CPU second on one core", fontsize=10)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="prepared from SPEECH at 16 kHz")
    parser.add_argument("speech", type=Path, help="a LibriSpeech folder, for the FLAC yardstick")
    parser.add_argument("--index-only", help="an index-only store of the same speech")
    parser.add_argument("--noise", help="a folder of noise; without it, noise is generated")
    parser.add_argument("--fastmss", type=Path, help="a copy of FastMSS")
    parser.add_argument("--nemo-config", type=Path, help="NeMo's data_simulator.yaml")
    parser.add_argument("--nemo-python", default=sys.executable, help="the Python that has NeMo")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--plot", type=Path, help="where to save a bar chart")
    args = parser.parse_args()
    torch.set_num_threads(1)
    corpus = ots.Corpus.open(args.store)
    work = {
        "FLAC": flac_reader(args.speech),
        "FFT": fft_round_trip(),
        "clean": stream(corpus, CLEAN),
        "reverb and noise": stream(corpus, WET.replace(noise={"source": args.noise})),
        "diarization": stream(corpus, ots.Config.preset("diarization")),
        "10 s, clean": stream(corpus, CLEAN.replace(duration=10)),
        "10 s, both": stream(corpus, WET.replace(duration=10)),
        "10 s crops, both": stream(corpus, WET.replace(crop=10)),
    }
    if args.index_only:
        work["index-only, clean"] = stream(ots.Corpus.open(args.index_only), CLEAN)
    # Taking turns exposes all to the same moods of the machine.
    rounds = [{name: rate(one) for name, one in work.items()} for _ in range(ROUNDS)]
    ours = {name: statistics.median(found[name] for found in rounds) for name in work}
    for name, value in ours.items():
        print(f"{name:18}{value:8,.0f}x {value / ours['FLAC']:6.2f} FLAC {value / ours['FFT']:6.3f} FFT")

    rates = {"onthefly_sim": [ours["clean"], ours["reverb and noise"]]}
    if not args.no_peers:
        with tempfile.TemporaryDirectory() as name:
            write_peer_inputs(corpus, folder := Path(name))
            if args.fastmss:
                rates["FastMSS"] = time_peer(sys.executable, "FastMSS", folder, args.fastmss.resolve())
            rates["lhotse"] = time_peer(sys.executable, "lhotse", folder)
            if args.nemo_config:
                rates["NeMo (no reverb)"] = time_peer(
                    args.nemo_python, "NeMo", folder, args.nemo_config.resolve()
                )
    rates = {name: pair for name, pair in rates.items() if pair}
    for name, (clean, wet) in list(rates.items())[1:]:
        print(f"{name:10} clean {clean:6,.0f}x, ours {ours['clean'] / clean:.1f} times that; ", end="")
        print(f"reverb and noise {wet:5,.0f}x, ours {ours['reverb and noise'] / wet:.1f} times that")
    if args.plot:
        plot(rates, args.plot)


if __name__ == "__main__":
    main()
