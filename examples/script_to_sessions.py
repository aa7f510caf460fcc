"""From a short script, through a local text-to-speech program, to sessions that keep its sense.

    python examples/script_to_sessions.py FOLDER

It needs espeak-ng (Debian: `apt install espeak-ng`) and the `align` extra. For another synthesiser,
change `speak`.
"""

import subprocess
import sys
from pathlib import Path

import onthefly_sim as ots

VOICES = {"nurse": "en-us+f3", "patient": "en-gb+m1"}
SCRIPT = [
    ("nurse", "Good morning. What brings you here today?"),
    ("patient", "I have had a cough for about two weeks, and it is getting worse."),
    ("nurse", "Do you have a fever as well?"),
    ("patient", "Only in the evening, I think."),
    ("nurse", "All right. Please take a seat, and the doctor will call you soon."),
    ("patient", "Thank you very much."),
]


def speak(text: str, voice: str, path: Path) -> Path:
    subprocess.run(
        ["espeak-ng", "-v", voice, "-s", "150", "-w", path, "--stdin"], input=text.encode(), check=True
    )
    return path


def main(folder: Path) -> None:
    (folder / "lines").mkdir(parents=True, exist_ok=True)
    lines = [
        {
            "audio": speak(text, VOICES[speaker], folder / "lines" / f"line-{order}.wav"),
            "text": text,
            "speaker": speaker,
            "dialogue": "reception",
            "order": order,
        }
        for order, (speaker, text) in enumerate(SCRIPT)
    ]
    # A synthesiser that reports word times can give them as "words", and skip this step.
    ots.align(lines, folder / "alignments")
    corpus = ots.Corpus.open(ots.prepare(lines, folder / "store", alignments=folder / "alignments"))

    config = ots.Config(
        duration=30, speakers=2, turns="dialogue", reverb={"prob": 1, "rooms": 8}, noise={"prob": 1}
    )
    dataset = ots.SessionDataset(corpus, config)
    for said in dataset.session(0).transcript.utterances:
        print(f"{said.start:5.2f} {said.end:5.2f} {said.speaker}: {said.text}")
    ots.export_sessions(dataset, folder / "sessions", 4)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
