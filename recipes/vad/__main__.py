"""`python -m recipes.vad`: fit, validate, test, predict and score."""

from recipes.common.cli import main
from recipes.vad.commands import predict, score
from recipes.vad.model import Vad

MODEL, COMMANDS = Vad, (predict, score)

if __name__ == "__main__":
    main(MODEL, COMMANDS)
