"""`python -m recipes.msdd`: fit, validate, test, predict and score."""

from recipes.common.cli import main
from recipes.common.diarizer import score, write_rttm
from recipes.msdd.model import EmbeddingDiarizer


def predict(checkpoint: str, audio_dir: str, out_dir: str, decoder: bool = True) -> None:
    """Write NAME.rttm for each recording.

    Args:
        checkpoint: From `fit`.
        audio_dir: Recordings of any rate and length. Channels are averaged.
        out_dir: Where the results go.
        decoder: Without it, clustering alone decides, and nobody overlaps.
    """
    model = EmbeddingDiarizer.load(checkpoint)
    model.uses_decoder = decoder
    write_rttm(model, audio_dir, out_dir)


MODEL, COMMANDS = EmbeddingDiarizer, (predict, score)

if __name__ == "__main__":
    main(MODEL, COMMANDS)
