"""The training orders of Polok et al., cross-validated by recording, beside pyannote's segmentation model.

    python -m recipes.diarization.orders REAL OUT --data.store STORE

REAL has a subfolder for each set, with its audio, RTTM and UEM files. Options that this command does not
know go to `fit`. Finished runs in OUT are kept.
"""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import onthefly_sim as ots
from recipes.common.cli import command_line, run
from recipes.common.diarizer import score, write_rttm
from recipes.diarization.model import Sortformer

CONFIGS = Path(__file__).parent
REFERENCE = "onnx-community/pyannote-segmentation-3.0"
# Who talks in each of its classes: nobody, each of three speakers, and each pair.
_POWERSET = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]])


class PyannoteWindows(Sortformer):
    """pyannote's model diarizes each 10 s. It has no embeddings, so a Sortformer's join the windows."""

    def use_pyannote(self) -> PyannoteWindows:
        import onnxruntime
        from huggingface_hub import hf_hub_download

        self.segmentation = onnxruntime.InferenceSession(hf_hub_download(REFERENCE, "onnx/model.onnx"))
        self.window_frames = 125
        return self

    def describe(self, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        voices = self.projection(self.whisper(windows))
        logits = self.segmentation.run(None, {"input_values": windows[:, None].cpu().numpy()})[0]
        chances = F.adaptive_avg_pool1d(torch.from_numpy(logits).softmax(2).mT, voices.shape[1]).mT
        return chances @ _POWERSET, chances @ F.one_hot(_POWERSET.sum(1).long()).float(), voices


def compare(argv: list[str]) -> dict[str, list[float]]:
    """For each order, the DER with a collar on each set in name order."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("real", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--config", default=CONFIGS / "small.yaml")
    parser.add_argument("--folds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=1500, help="of each order; fine-tuning adds a third")
    parser.add_argument("--pyannote", action="store_true", help=f"also score {REFERENCE}; needs onnxruntime")
    args, passed_on = parser.parse_known_args(argv)
    sets = sorted(folder for folder in args.real.iterdir() if folder.is_dir())
    regions = [(name, own) for folder in sets for name, own in ots.read_uem(folder).items()]
    if not 2 <= args.folds <= len(regions):
        parser.error(f"{args.real} needs subfolders with a recording for each of two or more --folds")

    def trained(name: str, steps: int, *options: str) -> Path:
        folder = args.out / "runs" / name
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            length = [f"--trainer.max_steps={steps}", f"--trainer.val_check_interval={steps}"]
            run(
                Sortformer,
                ["fit", f"--config={args.config}", *options, *passed_on, *length, f"--out={folder}"],
            )
            (folder / "done").touch()
        return folder / "last.ckpt"

    synthetic = trained("synthetic", args.steps)
    write_rttm(Sortformer.load(synthetic), args.real, args.out / "synthetic only")
    if args.pyannote:
        write_rttm(PyannoteWindows.load(synthetic).use_pyannote(), args.real, args.out / "pyannote")
    for fold in range(args.folds):
        held_out = {name for name, _ in regions[fold :: args.folds]}
        lines = [
            f"{name} 1 {start} {end}\n" for name, own in regions if name not in held_out for start, end in own
        ]
        (uem := args.out / f"train{fold}.uem").write_text("".join(lines), encoding="utf-8")
        real = [f"--data.real_audio={args.real}", f"--data.real_rttm={args.real}", f"--data.real_uem={uem}"]
        then_real = [f"--config={CONFIGS / 'then_real.yaml'}", f"--start_from={synthetic}"]
        for order, steps, options in (
            ("real only", args.steps, ["--data.real_share=1.0"]),
            ("joint", args.steps, [f"--config={CONFIGS / 'joint.yaml'}"]),
            ("synthetic, then real", max(args.steps // 3, 1), then_real),
        ):
            model = Sortformer.load(trained(f"{order} {fold}", steps, *options, *real))
            write_rttm(model, args.real, args.out / order, held_out)
    orders = ["synthetic only", "real only", "joint", "synthetic, then real", *["pyannote"] * args.pyannote]
    results = {
        order: [score(args.out / order, folder, folder)["der_collar"] for folder in sets] for order in orders
    }
    print("| Training |", *(f"{folder.name} |" for folder in sets), "mean |")
    for order, errors in results.items():
        print(f"| {order} |", *(f"{error:.1%} |" for error in (*errors, np.mean(errors))))
    return results


if __name__ == "__main__":
    with command_line() as arguments:
        compare(arguments)
