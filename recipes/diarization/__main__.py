"""`python -m recipes.diarization`: fit, validate, test, predict and score."""

from recipes.common.cli import main
from recipes.common.diarizer import score, write_rttm
from recipes.diarization.model import Sortformer


def predict(checkpoint: str, audio_dir: str, out_dir: str) -> None:
    """Write NAME.rttm for each recording.

    Args:
        checkpoint: From `fit`.
        audio_dir: Recordings of any rate and length. Channels are averaged.
        out_dir: Where the results go.
    """
    write_rttm(Sortformer.load(checkpoint), audio_dir, out_dir)


MODEL, COMMANDS = Sortformer, (predict, score)

if __name__ == "__main__":
    main(MODEL, COMMANDS)
