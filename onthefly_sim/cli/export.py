"""`onthefly-sim export`."""

import argparse
from pathlib import Path
from typing import get_args

from onthefly_sim.base.randomness import Split
from onthefly_sim.cli.options import (
    add_config_options,
    add_range_options,
    add_speaker_options,
    config_from,
    corpus_from,
)
from onthefly_sim.export.folder import read_record
from onthefly_sim.export.run import export_sessions
from onthefly_sim.io.audio_writer import AudioFormat
from onthefly_sim.simulator import Simulator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("store", metavar="STORE")
    add("out", metavar="OUT", help="a new folder, or an earlier export to resume or extend")
    add_speaker_options(parser)
    add_config_options(parser)
    add("--sessions", type=int, default=100, metavar="N", help="how many to write (default: 100)")
    add(
        "--split",
        type=str.lower,
        choices=get_args(Split),
        help="which stream; test shares no session with training or validation "
        "(default: test, or train with --epoch, or that of the export in OUT)",
    )
    add_range_options(parser)
    parser.set_defaults(epoch=None)
    add(
        "--audio-format",
        type=str.lower,
        choices=get_args(AudioFormat),
        default="wav",
        help="16-bit WAV or FLAC, or 32-bit float WAV (default: wav)",
    )
    add("--no-audio", action="store_true", help="write only labels and transcripts")
    add("--stems", action="store_true", help="also write each speaker and the noise; as --set stems=true")
    add("--prefix", default="session", metavar="NAME", help="starts each session's name (default: session)")
    add("--jobs", type=int, metavar="N", help="processes (default: one for each core)")
    add("--no-progress", dest="progress", action="store_false", help="show no progress bar")


def run(args: argparse.Namespace) -> None:
    config = config_from(args)
    if args.stems:
        config = config.replace(stems=True)
    path, written, listed, hours, split = export_sessions(
        Simulator(corpus_from(args.store, args), config, args.seed, split=_split(args)),
        args.out,
        args.sessions,
        first=args.first,
        epoch=args.epoch,
        audio_format=None if args.no_audio else args.audio_format,
        prefix=args.prefix,
        jobs=args.jobs,
        progress=args.progress,
    )
    kept = f" and kept {args.sessions - written:,} that were there" if written < args.sessions else ""
    print(
        f"Wrote {written:,} sessions of the {split} split{kept}. "
        f"The manifests in {path} list {listed:,} ({hours:,.2f} h)."
    )


def _split(args: argparse.Namespace) -> Split:
    if args.split or args.epoch is not None:
        return args.split or "train"
    return read_record(Path(args.out).expanduser(), {}).get("split", "test")
