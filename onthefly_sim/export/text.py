"""A transcript as RTTM, UEM, CTM, SegLST and Kaldi tables. Seven decimals keep times exact to the sample."""

import json
import re
from functools import lru_cache
from urllib.parse import quote

from onthefly_sim.labels.transcript import Transcript

_BREAKS_A_LINE = re.compile(r"[\s\x00-\x1f\x7f]")
# Besides: what would make two names equal, and the quote that pandas, and so pyannote, would act on.
_BREAKS_A_NAME = re.compile(r'[\s\x00-\x1f\x7f%"]')
_READ_AS_MISSING = {"na", "n/a", "nan", "-nan", "null", "none", "<na>", "#na", "#n/a"}


def rttm(transcript: Transcript) -> str:
    return "".join(
        f"SPEAKER {transcript.session_id} 1 {start:.7f} {end - start:.7f} <NA> <NA> "
        f"{name_field(speaker)} <NA> <NA>\n"
        for speaker, start, end, _ in transcript.utterances
    )


def uem(session_id: str, duration: float) -> str:
    return f"{session_id} 1 0.0000000 {duration:.7f}\n"


def ctm(transcript: Transcript) -> str:
    """Six fields, the most that meeteval reads. The speaker is in the channel's place, where NeMo looks."""
    return "".join(
        f"{transcript.session_id} {name_field(speaker)} {start:.7f} {end - start:.7f} "
        f"{_BREAKS_A_LINE.sub(_escape, text)} 1.00\n"
        for speaker, start, end, text in transcript.words
    )


def kaldi(transcript: Transcript) -> dict[str, str]:
    """The session's lines of Kaldi's tables, by file name.

    Speakers are named by session and target column, which keeps every table in Kaldi's order.
    """
    tables = dict.fromkeys(("segments", "utt2spk", "spk2utt", "text"), "")
    for column, name in enumerate(transcript.speakers):
        speaker, utterances = f"{transcript.session_id}-{column:02d}", []
        for number, said in enumerate(transcript.utterances):
            if said.speaker == name:
                utterances.append(utterance := f"{speaker}-{number:05d}")
                tables["segments"] += f"{utterance} {transcript.session_id} {said.start:.7f} {said.end:.7f}\n"
                tables["utt2spk"] += f"{utterance} {speaker}\n"
                tables["text"] += " ".join([utterance, *said.text.split()]) + "\n"
        tables["spk2utt"] += " ".join([speaker, *utterances]) + "\n" if utterances else ""
    return tables


def pyannote_database(name: str, split: str, suffix: str) -> str:
    """The protocol `name.SpeakerDiarization.simulated`, with paths from the export's folder."""
    subset = {"validation": "development"}.get(split, split)
    return f"""\
Databases:
  "{name}": audio/{{uri}}{suffix}
Protocols:
  "{name}":
    SpeakerDiarization:
      simulated:
        scope: database
        {subset}:
          uri: all.lst
          annotation: all.rttm
          annotated: all.uem
"""


def seglst(transcript: Transcript) -> str:
    return "[\n" + ",\n".join(map(json.dumps, transcript.seglst())) + "\n]\n"


@lru_cache(maxsize=1024)
def name_field(name: str) -> str:
    """A speaker's name as one field that stays text. `urllib.parse.unquote` gives the name back."""
    if name.lower() in _READ_AS_MISSING:
        return f"%{ord(name[0]):02X}{name[1:]}"
    return _BREAKS_A_NAME.sub(_escape, name) or "%"


def _escape(match: re.Match[str]) -> str:
    return quote(match[0], safe="")
