"""`python -m recipes.ts_asr`: fit, validate and test."""

from recipes.common.cli import main
from recipes.ts_asr.model import TargetSpeakerWhisper

MODEL, COMMANDS = TargetSpeakerWhisper, ()

if __name__ == "__main__":
    main(MODEL, COMMANDS)
