"""`python -m recipes.diarization`: fit, validate, test, predict and score."""

from recipes.common.cli import main
from recipes.diarization.commands import predict, score
from recipes.diarization.model import Sortformer

MODEL, COMMANDS = Sortformer, (predict, score)

if __name__ == "__main__":
    main(MODEL, COMMANDS)
