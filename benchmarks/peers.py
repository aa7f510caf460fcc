"""Other simulators doing our benchmark's work, each with its sources in memory and writing no audio.

`benchmarks.speed` starts this file in the Python that has the peer, so it imports nothing of ours.
It prints audio seconds per CPU second, for clean sessions and for reverb with noise.
"""

import argparse
import itertools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import soundfile
import torch

SECONDS, SPEAKERS, RATE = 90, 4, 16000
Work = Callable[[], float]


def utterances(folder: Path) -> list[dict[str, Any]]:
    return json.loads((folder / "speech.json").read_text())


def cuts(folder: Path) -> Any:
    from lhotse import CutSet, Recording, SupervisionSegment
    from lhotse.supervision import AlignmentItem

    made = []
    for utterance in utterances(folder):
        cut = Recording.from_file(utterance["path"]).to_cut()
        words = [AlignmentItem(text, start, end - start) for text, start, end in utterance["words"]]
        cut.supervisions = [
            SupervisionSegment(
                cut.id,
                cut.recording_id,
                0,
                cut.duration,
                speaker=utterance["speaker"],
                alignment={"word": words},
            )
        ]
        made.append(cut)
    return CutSet.from_cuts(made)


def lhotse_work(folder: Path, wet: bool, _: Path | None) -> Work:
    """lhotse always reads files, so it gets uncompressed ones. It plans in this process, without its pool."""
    from lhotse import CutSet, Recording
    from lhotse.workflows.meeting_simulation import conversational

    speech = CutSet.from_cuts(cut.save_audio(folder / f"{cut.id}.wav") for cut in cuts(folder))
    room, noise = (Recording.from_file(folder / name) for name in ("room0.wav", "noise.wav"))
    conversational.parallel_map = lambda function, items, **_: map(function, items)
    simulator, seeds = conversational.ConversationalMeetingSimulator(), itertools.count()
    shape = {"num_speakers_per_meeting": SPEAKERS, "max_duration_per_speaker": SECONDS / SPEAKERS}

    def work() -> float:
        total = 0.0
        for meeting in simulator.simulate(speech, num_meetings=48, seed=next(seeds), **shape):
            # Each speaker is convolved apart, as a position per speaker needs.
            audio = (meeting.reverb_rir(room, mix_first=False) if wet else meeting).load_audio()
            if wet:
                # Added by hand, because `mix` after `reverberate` drops the reverb.
                background = noise.load_audio(duration=min(meeting.duration, noise.duration))[
                    :, : audio.shape[1]
                ]
                audio[:, : background.shape[1]] += background * audio.std() / background.std() / 3
            total += meeting.duration
        return total

    return work


def fastmss_work(folder: Path, wet: bool, checkout: Path | None) -> Work:
    import yaml

    assert checkout is not None
    sys.path.insert(0, str(checkout))
    from fastmss import simulator, utils

    settings = yaml.safe_load((checkout / "recipes" / "default.yaml").read_text())
    settings |= {"duration": SECONDS, "min_max_spk": [SPEAKERS] * 2, "reverberate": wet, "reverb_prob": 1}
    settings |= {"add_noise": wet, "noise_probability_global": 1, "multi_noise_sampling": False}
    by_speaker: dict[str, list[Any]] = {}
    for whole in cuts(folder):
        for cut in utils.split_monocut_at_pauses(whole, settings["split_fa_factor"]):
            by_speaker.setdefault(cut.supervisions[0].speaker, []).append(cut)
            simulator.cached_load_audio(cut)
    rooms = [sorted(map(str, folder.glob("room?.wav")))]
    made = simulator.ConversationalMeetingSimulator(
        SimpleNamespace(**settings), folder / "fastmss", by_speaker, rooms, [str(folder / "noise.wav")]
    )
    return lambda: made.gen_audio(0)[0].duration


def nemo_work(folder: Path, wet: bool, config_file: Path | None) -> Work:
    """NeMo always reads its sources from files. It gets noise and no reverb: 3.0's room simulator fails."""
    from nemo.collections.asr.data import data_simulation
    from omegaconf import OmegaConf

    lines = []
    for utterance in utterances(folder):
        words, ends = [], []
        for text, start, end in [*utterance["words"], ("", utterance["duration"], utterance["duration"])]:
            for label, until in (("", start), (text, end)):
                if until > (ends or [0])[-1]:
                    words, ends = [*words, label], [*ends, until]
        line = {
            "audio_filepath": utterance["path"],
            "duration": utterance["duration"],
            "text": " ".join(words),
        }
        lines.append(
            json.dumps(line | {"words": words, "alignments": ends, "speaker_id": utterance["speaker"]})
        )
    (folder / "nemo.json").write_text("\n".join(lines))
    noise = {"audio_filepath": str(folder / "noise.wav"), "offset": 0, "duration": 2 * SECONDS, "text": "-"}
    (folder / "nemo_noise.json").write_text(json.dumps(noise))
    config = OmegaConf.load(config_file)
    config.num_workers, own = 1, config.data_simulator
    own.manifest_filepath, own.outputs.output_dir = str(folder / "nemo.json"), str(folder / "nemo")
    own.session_config.update(num_speakers=SPEAKERS, num_sessions=4, session_length=SECONDS)
    own.background_noise.update(
        add_bg=wet, background_manifest=str(folder / "nemo_noise.json"), num_noise_files=1
    )
    simulator = data_simulation.MultiSpeakerSimulator(config)

    def work() -> float:
        own.random_seed += 4
        simulator.generate_sessions()
        return 4 * SECONDS

    return work


PEERS = {"lhotse": lhotse_work, "FastMSS": fastmss_work, "NeMo": nemo_work}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("location", type=Path, nargs="?")
    args = parser.parse_args()
    torch.set_num_threads(1)
    rates = []
    for wet in (False, True):
        work, trials = PEERS[args.peer](args.folder, wet, args.location), []
        with mock.patch.object(soundfile, "write"):
            for _ in range(6):
                audio, began = 0.0, time.process_time()
                while (spent := time.process_time() - began) < 0.5:
                    audio += work()
                trials.append(audio / spent)
        rates.append(max(trials))
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
