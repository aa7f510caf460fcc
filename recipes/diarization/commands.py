"""RTTM for a folder of recordings, and its score."""

from __future__ import annotations

from pathlib import Path

from torch import Tensor

import onthefly_sim as ots
from onthefly_sim.export.text import name_field
from onthefly_sim.io.rttm import speaker_records
from recipes.common.features import SAMPLE_RATE
from recipes.common.files import labelled_results, process_folder
from recipes.diarization.model import Sortformer
from recipes.diarization.scoring import Scores, to_segments

LONGEST_MINUTES = 120


def predict(checkpoint: str, audio_dir: str, out_dir: str) -> None:
    """Write NAME.rttm for each recording.

    Args:
        checkpoint: From `fit`.
        audio_dir: Recordings of any rate. Channels are averaged. Each is taken whole, so the model does
            best on lengths like those it was trained on.
        out_dir: Where the results go.
    """
    model = Sortformer.load(checkpoint)

    def write(audio: Tensor, path: Path) -> None:
        duration = audio.shape[1] / SAMPLE_RATE
        if duration > 60 * LONGEST_MINUTES:
            raise ots.DataError(f"{path.stem} lasts over {LONGEST_MINUTES} minutes; cut it into parts")
        mono = audio.mean(0, keepdim=True).to(model.device)
        lines = [
            f"SPEAKER {name_field(path.stem)} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
            for speaker, start, end in (to_segments(model(mono)[0][0], duration) if duration else [])
        ]
        path.write_text("".join(lines), encoding="utf-8")

    process_folder(audio_dir, out_dir, ".rttm", write)


def score(results_dir: str, rttm: str, uem: str | None = None) -> dict[str, float]:
    """DER by pyannote.metrics, with overlap included, at collars of 0 and 0.25 s.

    Args:
        results_dir: From `predict`.
        rttm: The reference, a file or folder.
        uem: The stretches to score; everything without it.
    """
    scores = Scores()
    for path, reference, stretches in labelled_results(results_dir, ".rttm", rttm, uem):
        scores.add(reference, [segment for _, _, segment in speaker_records(path)], stretches)
    return scores.result()
