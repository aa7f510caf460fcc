"""`onthefly-sim info`."""

import argparse

from onthefly_sim.store.store import Store
from onthefly_sim.store.summary import list_speakers, summarise
from onthefly_sim.store.upkeep import move_source_root, verify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("store", metavar="STORE")
    add("--speakers", action="store_true", help="list all speakers with their minutes, one on each line")
    add("--verify", action="store_true", help="read the index and all the audio against their checksums")
    add("--source-root", metavar="FOLDER", help="record where an index-only store's audio lies now")


def run(args: argparse.Namespace) -> None:
    store = move_source_root(args.store, args.source_root) if args.source_root else Store(args.store)
    print(summarise(store), list_speakers(store, in_full=args.speakers), sep="\n")
    if args.verify:
        verify(store, progress=True)
        print("Verified: the index and the audio are as they were prepared.")
