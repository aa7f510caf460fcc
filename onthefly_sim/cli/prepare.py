"""`onthefly-sim prepare`."""

import argparse
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from onthefly_sim.base.errors import ConfigError
from onthefly_sim.ingest.prepare import PrepareOptions, prepare
from onthefly_sim.ingest.recipes import PREFIX
from onthefly_sim.store.store import Store
from onthefly_sim.store.summary import summarise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="an audio folder, a lhotse or NeMo manifest, a Kaldi or Shar folder, or lhotse:librispeech",
    )
    add("store", metavar="STORE", help="a new or empty folder, or a store to replace")
    add(
        "--alignments",
        action="append",
        metavar="PATH",
        help="a file or folder of TextGrid, CTM, JSON, CSV, alignment.txt or RTTM; may be repeated "
        "(default: look in SOURCE)",
    )
    add("--sample-rate", type=int, default=16000, metavar="HZ", help="the store's rate (default: 16000)")
    add(
        "--speakers",
        metavar="RULE",
        help="folder, top-folder, file, alignment, a utt2spk file, or a pattern with one group (default: the "
        "alignment, utt2spk, or an unambiguous layout)",
    )
    add(
        "--dialogues",
        metavar="PATTERN",
        help="for conversations in several files: a pattern whose groups are a file's dialogue and, for the "
        r"lines of a script, its order, such as '(.+)_(\d+)$'",
    )
    add("--audio-root", metavar="FOLDER", help="where a manifest's relative paths start")
    add("--index-only", action="store_true", help="leave the audio in its files instead of copying it")
    add("--vad", choices=["silero", "energy"], help="find the speech in audio that has no alignment")
    add(
        "--max-unusable",
        type=float,
        default=0.5,
        metavar="SHARE",
        help="fail when faults take more of the recordings or words (default: 0.5)",
    )
    add("--jobs", type=int, metavar="N", help="threads (default: one for each core)")
    add("--no-progress", dest="progress", action="store_false", help="show no progress bar")
    add(
        "--reader",
        action="append",
        default=[],
        metavar="ENDING=MODULE:FUNCTION",
        help="your own reader of alignments, such as .wrd=my_readers:read_timit; may be repeated",
    )
    add_recipe_options(parser)


def add_recipe_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(f"public corpora, with {PREFIX}NAME as SOURCE").add_argument
    add("--corpus-dir", metavar="FOLDER", help="your copy of the corpus (default: download it)")
    add("--parts", nargs="+", metavar="PART", help="its subsets (default: those for training, or dev-clean)")
    add("--recipe-option", action="append", default=[], metavar="KEY=VALUE", help="such as mic=ihm")


def recipe_options(args: argparse.Namespace) -> dict[str, Any]:
    return dict(map(_key_and_value, args.recipe_option))


def run(args: argparse.Namespace) -> None:
    if args.reader:
        sys.path.append(str(Path.cwd()))
    names = [*(field.name for field in fields(PrepareOptions)), "corpus_dir", "parts"]
    path = prepare(
        args.source,
        args.store,
        readers=dict(reader.partition("=")[::2] for reader in args.reader),
        recipe_options=recipe_options(args),
        **{name: getattr(args, name) for name in names},
    )
    print(summarise(Store(path)))


def _key_and_value(option: str) -> tuple[str, Any]:
    import yaml

    key, equals, value = option.partition("=")
    if not equals:
        raise ConfigError(f"--recipe-option {option}: write it as KEY=VALUE")
    try:
        return key.replace("-", "_"), yaml.safe_load(value)
    except yaml.YAMLError:
        raise ConfigError(f"--recipe-option {option}: the value is not valid YAML; quote it") from None
