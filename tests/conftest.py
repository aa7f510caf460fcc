import os
import sys
from pathlib import Path

import pytest

import onthefly_sim as ots
from benchmarks.generated_store import generate_store
from onthefly_sim.demo import VOICES

# Tests run side by side and start workers, and idle threads would spin against them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# lhotse's default backend fails where torchaudio does not load, as beside a CPU-only torch.
os.environ.setdefault("LHOTSE_AUDIO_BACKEND", "LibsndfileBackend")
# pyannote.audio would report each model that is loaded to its makers.
os.environ["PYANNOTE_METRICS_ENABLED"] = "0"

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_configure():
    import torch

    # Triton reads this when it is first imported.
    if not torch.cuda.device_count():
        os.environ.setdefault("TRITON_INTERPRET", "1")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["ONTHEFLY_SIM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def no_accelerator_left():
    """Accelerate keeps one state for the whole process."""
    yield
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
        state.GradientState._reset_state()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real recordings in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """Twenty made-up voices with exact zeros between their words."""
    return generate_store(
        tmp_path_factory.mktemp("stores") / "generated", speakers=20, seconds_per_speaker=90
    )


@pytest.fixture(scope="session")
def corpus(store):
    return ots.Corpus.open(store)


@pytest.fixture(scope="session")
def librispeech(shared_data, tmp_path_factory):
    speech = shared_data / "speech"
    path = tmp_path_factory.mktemp("stores") / "librispeech"
    return ots.Corpus.open(ots.prepare(speech / "LibriSpeech", path, alignments=speech / "alignments"))


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    """The twelve synthetic voices that come with the package."""
    return ots.Corpus.open(ots.prepare(VOICES, tmp_path_factory.mktemp("stores") / "voices", progress=False))


@pytest.fixture(scope="session", params=["voices", "librispeech"])
def speech_corpus(request):
    """Speech with real words: the bundled voices everywhere, and LibriSpeech where ../shared has it."""
    return request.getfixturevalue(request.param)
