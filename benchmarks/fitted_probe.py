"""Does a config fitted to half of a folder's recordings train a better probe for the other half?

The folder holds 16 kHz audio with its RTTM and UEM files. Three probes of two CPU minutes each are trained:
on the fitted config, on the `diarization` preset, and on half of each.
"""

import argparse
import math
import tempfile
from pathlib import Path

import onthefly_sim as ots
from benchmarks.probe import evaluate, load_test, load_training, print_table, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--hours", type=float, default=5)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    corpus, regions, data = ots.Corpus.open(args.store), list(ots.read_uem(args.folder).items()), {}
    with tempfile.TemporaryDirectory() as scratch:
        uem, unseen = Path(scratch, "fitted.uem"), Path(scratch, "unseen")
        uem.write_text("".join(f"{name} 1 {a} {b}\n" for name, own in regions[::2] for a, b in own))
        unseen.mkdir()
        for path in args.folder.iterdir():
            if path.stem not in dict(regions[::2]):
                (unseen / path.name).symlink_to(path.resolve())
        fitted = ots.fit(args.folder, uem=uem, audio=args.folder, noise_folder=Path(scratch, "noise"))
        for name, config in {"fitted": fitted, "preset": ots.Config.preset("diarization")}.items():
            dataset, out = ots.SessionDataset(corpus, config, args.seed), Path(scratch, name)
            sessions = math.ceil(args.hours * 3600 / dataset.session(0).duration)
            ots.export_sessions(dataset, out, sessions, jobs=1, progress=False)
            data[name] = load_training(out)
        test = load_test(unseen)
    data["half of each"] = data["fitted"][::2] + data["preset"][::2]
    print_table({name: evaluate(train(recordings, args.seed), test) for name, recordings in data.items()})


if __name__ == "__main__":
    main()
