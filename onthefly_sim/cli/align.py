"""`onthefly-sim align`."""

import argparse
import shlex

from onthefly_sim.cli.prepare import add_recipe_options, recipe_options
from onthefly_sim.ingest.align.job import DEFAULT_MIN_FIT, DEFAULT_MODEL, align
from onthefly_sim.ingest.recipes import PREFIX, recipe_items


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="as for prepare; a manifest or Kaldi folder brings its texts")
    add("out", metavar="OUT", help="the folder for the TextGrids; those already there are kept")
    add("--transcripts", metavar="PATH", help="a folder of texts, or a list of them (default: in SOURCE)")
    add("--model", default=DEFAULT_MODEL, help="a CTC model's name or folder (default: %(default)s)")
    add("--device", help="such as cpu or cuda:1 (default: the GPU if there is one)")
    add(
        "--min-fit",
        type=float,
        default=DEFAULT_MIN_FIT,
        metavar="SHARE",
        help="leave out texts that agree less with what the model hears (default: %(default)s)",
    )
    add("--audio-root", metavar="FOLDER", help="where a manifest's relative paths start")
    add("--no-progress", dest="progress", action="store_false", help="show no progress bar")
    add_recipe_options(parser)


def run(args: argparse.Namespace) -> None:
    names = ("transcripts", "model", "device", "min_fit", "audio_root", "progress")
    source = args.source
    if source.startswith(PREFIX):
        source = recipe_items(source.removeprefix(PREFIX), args.corpus_dir, args.parts, recipe_options(args))
    print(align(source, args.out, **{name: getattr(args, name) for name in names}))
    following = ["onthefly-sim", "prepare", args.source, "STORE", "--alignments", args.out]
    for name in ("audio_root", "corpus_dir", "parts"):
        if value := getattr(args, name):
            following += [f"--{name.replace('_', '-')}", *(value if name == "parts" else [value])]
    print("Next:", shlex.join([*following, *(f"--recipe-option={option}" for option in args.recipe_option)]))
