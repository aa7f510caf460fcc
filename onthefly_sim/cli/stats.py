"""`onthefly-sim stats`."""

import argparse
import math
from pathlib import Path

import numpy as np

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.cli.options import add_config_options, config_from
from onthefly_sim.corpus.corpus import Corpus
from onthefly_sim.fitting.sound.recordings import BLOCK_SECONDS, MOST_BLOCKS, find_recordings, read_blocks
from onthefly_sim.fitting.sound.stats import SoundSet, sound_comparison
from onthefly_sim.fitting.stats import WindowSet, asked_against_got, comparison
from onthefly_sim.fitting.windows import cut_windows, window_seconds
from onthefly_sim.session import Session
from onthefly_sim.simulator import Simulator, whole_number
from onthefly_sim.store.layout import HEADER
from onthefly_sim.turns.labels import read_labels

PICTURE_ENDINGS = (".png", ".svg", ".pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a store to simulate from, an export, or labels: RTTM or a lhotse manifest",
    )
    add_config_options(parser)
    add("--sessions", type=int, default=1000, metavar="N", help="how many to simulate (default: 1000)")
    add("--real", metavar="RTTM", help="labels of real conversations to compare with")
    add(
        "--audio", metavar="FOLDER", help="the real recordings, to compare the sound too; labels are optional"
    )
    add("--uem", metavar="PATH", help="the labelled regions of --real, or else of SOURCE")
    add(
        "--window",
        type=float,
        metavar="SECONDS",
        help="what labels are cut into (default: a session's length)",
    )
    add("--plot", metavar="FILE", help=f"draw overlaid histograms: {', '.join(PICTURE_ENDINGS)}")


def run(args: argparse.Namespace) -> None:
    if args.plot and Path(args.plot).suffix.lower() not in PICTURE_ENDINGS:
        raise ConfigError(f"--plot {args.plot}: unknown format; end it in {', '.join(PICTURE_ENDINGS)}")
    window, tables, sounds = args.window, [], {}
    is_store = (Path(args.source).expanduser() / HEADER).exists()
    # Without other labels, --audio and --uem belong to those of SOURCE.
    has_other = is_store or args.real
    if args.audio and has_other:
        sounds["real"] = _listen(args.audio, args.real, args.uem)
    if is_store:
        label, (sample, table) = "simulated", _simulate(args)
        window = np.mean([one.seconds for one in sample.windows]) if window is None else window
        tables.append(table)
        if args.audio:
            sounds[label] = _listen_to_sessions(args, sum(one.seconds for one in sample.windows))
    elif args.config or args.set:
        raise ConfigError(f"{args.source} is not a store; to simulate a config, give a store as SOURCE")
    else:
        uem = None if has_other else args.uem
        label, sample = "source", _read(args.source, uem, window)
        window = sample.windows[0].seconds
        if args.audio:
            sounds[label] = _listen(_audio_beside(args.source) if has_other else args.audio, args.source, uem)
    samples = {"real": _read(args.real, args.uem, window), label: sample} if args.real else {label: sample}
    print(*tables, comparison(samples), *[sound_comparison(sounds)] * bool(sounds), sep="\n\n")
    if args.plot:
        from onthefly_sim.fitting.histograms import histograms

        histograms(samples, sounds).savefig(Path(args.plot).expanduser())


def _simulate(args: argparse.Namespace) -> tuple[WindowSet, str]:
    config, count = config_from(args), whole_number("--sessions", args.sessions, 1)
    # Rooms and noise leave the timing alone, and opening them would read audio.
    simulator = Simulator(
        Corpus.open(args.source), config.replace(reverb=None, noise=None, real_share=0), args.seed
    )
    targets, repeated = [], []

    def remember(index: int) -> Session:
        session = simulator.session(index)
        targets.append((session.target_silence, session.target_overlap))
        repeated.append(session.repeated)
        return session

    sample = WindowSet.of_sessions(map(remember, range(count)))
    return sample, asked_against_got(config, targets, sample, float(np.mean(repeated)))


def _listen_to_sessions(args: argparse.Namespace, all_seconds: float) -> SoundSet:
    simulator = Simulator(Corpus.open(args.source), config_from(args).replace(real_share=0), args.seed)
    count = math.ceil(args.sessions * min(MOST_BLOCKS * BLOCK_SECONDS / all_seconds, 1))
    return SoundSet.of_sessions(map(simulator.session, range(count)))


def _audio_beside(labels: str) -> Path:
    path = Path(labels).expanduser()
    return path if path.is_dir() else path.parent


def _listen(audio: str | Path, labels: str | None, uem: str | None) -> SoundSet:
    return SoundSet.of_blocks(read_blocks(find_recordings(audio, labels, uem), labels is not None))


def _read(labels: str, uem: str | None, window: float | None) -> WindowSet:
    conversations = read_labels(labels, uem)
    seconds = window_seconds(conversations, window)
    if not (windows := list(cut_windows(conversations, seconds))):
        raise DataError(
            f"{labels} has no labelled window of {seconds:g} s with speech; use a shorter --window"
        )
    return WindowSet(conversations, windows)
