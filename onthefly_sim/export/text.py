"""A transcript as RTTM, UEM, CTM and SegLST. Seven decimals keep every time exact to the sample."""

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
    """NIST's eight fields, which NeMo also uses: the last three are confidence, type and speaker."""
    return "".join(
        f"{transcript.session_id} 1 {start:.7f} {end - start:.7f} {_BREAKS_A_LINE.sub(_escape, text)} "
        f"1.00 lex {name_field(speaker)}\n"
        for speaker, start, end, text in transcript.words
    )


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
