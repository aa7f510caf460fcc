"""A session as lhotse, NeMo and pyannote describe it. Manifests are plain dicts, so they need no import."""

from __future__ import annotations

import io
from typing import Any

from onthefly_sim.io.audio_writer import write_audio
from onthefly_sim.labels.transcript import Transcript
from onthefly_sim.plan.session import SessionPlan


def facts(session: SessionPlan) -> dict[str, Any]:
    """What was asked for, drawn and delivered."""
    return {
        "index": session.index,
        "epoch": session.epoch,
        "split": session.split,
        "domain": session.domain,
        "speakers": list(session.speakers),
        "target_silence": session.target_silence,
        "silence": session.silence,
        "target_overlap": session.target_overlap,
        "overlap": session.overlap,
        "snr_db": session.snr_db,
        "rt60": session.room.rt60 if session.room else None,
        "transmission": session.channel.to_dict() if session.channel else None,
        "real_recording": session.recording and list(session.recording),
    }


def lhotse_supervisions(session: SessionPlan, transcript: Transcript) -> list[dict[str, Any]]:
    channel = _lhotse_channel(session)
    return [
        {
            "id": f"{transcript.session_id}-{number:05d}",
            "recording_id": transcript.session_id,
            "start": said.start,
            "duration": round(said.end - said.start, 8),
            "channel": channel,
            "text": said.text,
            "speaker": said.speaker,
            "alignment": {
                "word": [(text, start, round(end - start, 8)) for _, start, end, text in said.words]
            },
        }
        for number, said in enumerate(transcript.utterances)
    ]


def lhotse_recording(session: SessionPlan, name: str, source: str | bytes) -> dict[str, Any]:
    """`source` is the path of an audio file, or its bytes."""
    channels, kind = list(range(session.channels)), "file" if isinstance(source, str) else "memory"
    return {
        "id": name,
        "sources": [{"type": kind, "channels": channels, "source": source}],
        "sampling_rate": session.sample_rate,
        "num_samples": session.length,
        "duration": session.duration,
        "channel_ids": channels,
    }


def lhotse_cut(
    session: SessionPlan, recording: dict[str, Any], supervisions: list[dict[str, Any]]
) -> dict[str, Any]:
    return {
        "id": recording["id"],
        "start": 0.0,
        "duration": session.duration,
        "channel": _lhotse_channel(session),
        "supervisions": supervisions,
        "recording": recording,
        "custom": {"simulation": facts(session)},
        "type": "MonoCut" if session.channels == 1 else "MultiCut",
    }


def _lhotse_channel(session: SessionPlan) -> int | list[int]:
    return 0 if session.channels == 1 else list(range(session.channels))


def nemo_entry(session: SessionPlan, audio: str, rttm: str, uem: str, ctm: str) -> dict[str, Any]:
    """A line of a diarization manifest. The arguments are paths."""
    return {
        "audio_filepath": audio,
        "offset": 0,
        "duration": session.duration,
        "label": "infer",
        "text": "-",
        "num_speakers": len(session.speakers),
        "rttm_filepath": rttm,
        "uem_filepath": uem,
        "ctm_filepath": ctm,
    }


def to_cut(session: SessionPlan) -> Any:
    from lhotse.cut.set import deserialize_cut

    from onthefly_sim.render.on_cpu import mix_session

    audio = io.BytesIO()
    write_audio(audio, mix_session(session)["audio"], session.sample_rate, "float")
    recording = lhotse_recording(session, session.id, audio.getvalue())
    return deserialize_cut(lhotse_cut(session, recording, lhotse_supervisions(session, session.transcript)))


def to_annotation(session: SessionPlan) -> Any:
    try:
        from pyannote.core import Annotation, Segment
    except ModuleNotFoundError:
        raise ModuleNotFoundError("to_annotation needs pyannote.core: pip install pyannote.core") from None
    annotation = Annotation(uri=session.id)
    for track, (speaker, start, end) in enumerate(session.segments):
        annotation[Segment(start, end), track] = speaker
    return annotation
