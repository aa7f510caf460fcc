"""`onthefly-sim preview`."""

import argparse
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.cli.options import (
    add_config_options,
    add_range_options,
    add_speaker_options,
    config_from,
    corpus_from,
)
from onthefly_sim.fitting.sound.measures import RATE
from onthefly_sim.fitting.sound.recordings import find_recordings, read_mono, timeline_of
from onthefly_sim.io.text import walk_files
from onthefly_sim.preview.save import save_preview
from onthefly_sim.preview.view import Panel
from onthefly_sim.session import Session
from onthefly_sim.simulator import Simulator, whole_number
from onthefly_sim.store.layout import HEADER

LONGEST_EXCERPT_SECONDS = 90


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "store", metavar="SOURCE", help="a store to simulate from, or an export or other folder of recordings"
    )
    add("--out", default="preview.html", metavar="FILE", help=".html or .png (default: preview.html)")
    add_speaker_options(parser)
    add_config_options(parser)
    add("--sessions", type=int, default=4, metavar="N", help="how many to show (default: 4)")
    add_range_options(parser)
    add("--audio", metavar="FOLDER", help="real recordings or an export, to show in turn with the sessions")
    add("--real", metavar="RTTM", help="the labels of --audio (default: any RTTM files in that folder)")
    add("--uem", metavar="PATH", help="the regions of --audio to show")


def run(args: argparse.Namespace) -> None:
    first, count = whole_number("first", args.first, 0), whole_number("sessions", args.sessions, 1)
    if (args.real or args.uem) and not args.audio:
        raise ConfigError("--real and --uem describe recordings; add --audio FOLDER")
    shown: Iterator[Session | Panel]
    source, seconds, caption = Path(args.store).expanduser(), float(LONGEST_EXCERPT_SECONDS), [args.store]
    if source.is_dir() and not ((source / HEADER).exists() or args.config or args.set):
        shown = _excerpts(args.store, None, None, first, count, seconds)
    else:
        simulator = Simulator(corpus_from(args.store, args), config_from(args), args.seed)
        shown = (simulator.session(index, args.epoch) for index in range(first, first + count))
        seconds = simulator.session(first, args.epoch).duration
        caption += [args.config or "default settings", *args.set, f"seed {args.seed}"]
    if args.audio:
        real = _excerpts(args.audio, args.real, args.uem, 0, count, seconds)
        streams: list[Iterator[Session | Panel]] = [shown, real]
        shown = (one for pair in zip_longest(*streams) for one in pair if one is not None)
        caption.append(f"beside {args.audio}")
    print(f"Wrote {save_preview(shown, args.out, ' · '.join(caption))}")


def _excerpts(
    folder: str, labels: str | None, uem: str | None, first: int, count: int, seconds: float
) -> Iterator[Panel]:
    """The middle `seconds` of `count` recordings, in name order from the number `first` on."""
    if (
        labels is None
        and Path(folder).expanduser().is_dir()
        and any(walk_files(Path(folder).expanduser(), [".rttm"]))
    ):
        labels = folder
    recordings = [
        one for one in find_recordings(folder, labels, uem) if any(end > start for start, end in one.regions)
    ]
    if first >= len(recordings):
        raise DataError(f"{folder} has {len(recordings)} recordings to show; give more, or lower --first")
    for recording in recordings[first : first + count]:
        start, end = (
            round(RATE * time) for time in max(recording.regions, key=lambda region: region[1] - region[0])
        )
        start += max(end - start - round(RATE * seconds), 0) // 2
        audio = read_mono(recording, start, min(end, start + round(RATE * seconds)))
        timeline, names = (
            timeline_of(recording).crop(start, start + len(audio)),
            sorted({one.speaker for one in recording.segments}),
        )
        origin = f"{Path(recording.audio.id).name} from {start / RATE:.1f} s"
        yield Panel.of_recording(recording.name, audio, RATE, timeline, names, origin)
