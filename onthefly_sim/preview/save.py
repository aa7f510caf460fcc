"""A preview as a file."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from pathlib import Path

from onthefly_sim.base.errors import ConfigError, DataError
from onthefly_sim.io.atomic import atomic_write
from onthefly_sim.plan.session import SessionPlan
from onthefly_sim.preview.page import page
from onthefly_sim.preview.view import MARK, Panel

MOST_SESSIONS = 100
# Two hours at 16 kHz, which is a page of about 150 MB.
MOST_SAMPLES = 2 * 3600 * 16_000


def save_preview(
    sessions: Iterable[SessionPlan | Panel], path: str | os.PathLike[str], caption: str = ""
) -> Path:
    """Write a page (.html) or a picture (.png). It replaces an earlier preview and no other file.

    Example:
        >>> save_preview([dataset.session(index) for index in range(4)], "preview.html")
    """
    path = Path(path).expanduser()
    is_picture = path.suffix.lower() == ".png"
    if not is_picture and path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"{path}: a preview is a page or a picture; end the name in .html or .png")
    if path.exists():
        with path.open("rb") as file:
            if MARK.encode() not in file.read(256):
                raise DataError(f"{path} is not a preview, so it is left as it is; choose another name")
    shown = _within_limits(sessions, is_picture)
    content = _png(shown) if is_picture else page(shown, caption).encode(errors="replace")
    with atomic_write(path) as draft:
        draft.write_bytes(content)
    return path


def _within_limits(sessions: Iterable[SessionPlan | Panel], is_picture: bool) -> list[SessionPlan | Panel]:
    shown: list[SessionPlan | Panel] = []
    for session in sessions:
        shown.append(session)
        if len(shown) > MOST_SESSIONS:
            raise ConfigError(f"a preview holds {MOST_SESSIONS} sessions at most; show fewer, or use export")
        if not is_picture and sum(one.length for one in shown) > MOST_SAMPLES:
            raise ConfigError(
                f"a page holds {MOST_SAMPLES / session.sample_rate / 60:.0f} minutes of audio at most; show "
                "fewer or shorter sessions, or use export"
            )
    if not shown:
        raise ConfigError("there is no session to show; ask for at least one")
    return shown


def _png(sessions: list[SessionPlan | Panel]) -> bytes:
    from onthefly_sim.preview.picture import plot

    content = io.BytesIO()
    plot(sessions).savefig(content, format="png", metadata={"Software": MARK})
    return content.getvalue()
