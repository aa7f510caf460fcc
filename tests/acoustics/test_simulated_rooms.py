import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pyroomacoustics
import pytest
from pyroomacoustics.experimental import measure_rt60
from scipy import signal

from onthefly_sim import ConfigError
from onthefly_sim.acoustics.reverb import Reverb, open_rooms

FOUR = np.arange(4)
RING = {"count": 4, "layout": "circular", "radius": 0.15}


def draw_rooms(count, rate=16000, turns=FOUR, **settings):
    bank = open_rooms(Reverb(**{"prob": 1, "rooms": 12} | settings), rate, int(turns.max()) + 1)
    return [bank.draw(np.random.default_rng(seed), turns) for seed in range(count)]


def arrival(response):
    """The fractional tap of the largest peak."""
    return np.abs(signal.resample(response[:1024], 32 * len(response[:1024]))).argmax() / 32


@pytest.mark.parametrize(("rate", "rt60"), [(8000, (0.1, 0.3)), (16000, (0.2, 0.7)), (48000, (0.7, 1.2))])
def test_rt60_is_as_drawn(rate, rt60):
    rooms = draw_rooms(20, rate, rt60=rt60)
    ratios = [measure_rt60(h[0], rate, decay_db=20) / room.rt60 for room in rooms for h in room.responses]
    assert np.mean(np.abs(np.array(ratios) - 1) < 0.2) >= 0.9
    assert all(rt60[0] <= room.rt60 <= rt60[1] for room in rooms)


@pytest.mark.parametrize("rate", [8000, 22050, 48000])
def test_direct_sound_is_at_the_lead_and_the_tail_is_trimmed(rate):
    for room in draw_rooms(8, rate):
        responses = room.responses
        assert responses.dtype == np.float32
        assert room.lead == round(0.005 * rate)
        assert responses.shape[2] < room.lead + 0.95 * room.rt60 * rate
        for response in np.abs(responses[:, 0]):
            assert response[: room.lead + 2].argmax() == room.lead
            assert abs(np.argmax(response > 0.1 * response.max()) - room.lead) <= rate / 1000


def test_early_reflections_match_the_full_image_model():
    room = draw_rooms(1, microphones={"position": [1.5, 1.2, 0.3]}, distance=[2, 3], rt60=0.5)[0]
    size, microphone, speaker = room.geometry.size, room.geometry.microphones[0], room.geometry.speakers[0]
    absorption = 1 - np.exp(-0.161 * size.prod() / (2 * (size * np.roll(size, 1)).sum()) / 0.5)
    reference = pyroomacoustics.ShoeBox(
        size, 16000, materials=pyroomacoustics.Material(absorption), max_order=3
    )
    reference.add_source(speaker).add_microphone(microphone).compute_rir()
    delay = np.linalg.norm(speaker - microphone) / 343 * 16000 + 40
    expected = signal.resample(reference.rir[0][0][:1024], 1024 * 32)[round(delay * 32) :: 32][:48]
    assert np.corrcoef(expected, room.responses[0, 0, room.lead :][:48])[0, 1] > 0.97


def test_speech_keeps_its_level(shared_data):
    import soundfile

    files = sorted((shared_data / "speech" / "LibriSpeech").rglob("*.flac"))[::60]
    speech = np.concatenate([soundfile.read(file, frames=32000)[0] for file in files])
    gains = [signal.oaconvolve(speech, h[0]).std() / speech.std() for r in draw_rooms(5) for h in r.responses]
    assert abs(np.mean(20 * np.log10(gains))) < 1
    assert np.std(20 * np.log10(gains)) < 1


def test_dc_does_not_build_up():
    assert all(np.abs(room.responses.sum(axis=-1)).max() < 1.2 for room in draw_rooms(10))


@pytest.mark.parametrize("prob", [0, 1])
@pytest.mark.parametrize(
    "microphones",
    [RING, {"count": 3, "spacing": 0.2}, {"coordinates": [[0, 0, 0], [2.4, 0, 0.3], [0, -1, 0]]}],
)
def test_delays_between_microphones_match_the_geometry(microphones, prob):
    for room in draw_rooms(6, microphones=microphones, prob=prob):
        geometry = room.geometry
        metres = np.linalg.norm(geometry.speakers[:, None] - geometry.microphones, axis=-1)
        expected = room.lead + (metres - metres[:, :1]) / 343 * 16000
        for responses, taps in zip(room.responses, expected, strict=True):
            for response, tap in zip(responses, taps, strict=True):
                near = np.where(np.abs(np.arange(len(response)) - tap) < 4, response, 0)
                assert arrival(near) == pytest.approx(tap, abs=0.2)
                assert np.abs(response[: int(tap) - 17]).max(initial=0) < 1e-6
        if not prob:
            assert room.rt60 == 0
            assert np.square(room.responses).sum(axis=-1).mean(axis=-1) == pytest.approx(1, abs=0.05)


def test_array_keeps_its_shape():
    points = draw_rooms(1, microphones=RING)[0].geometry.microphones
    assert np.linalg.norm(points - points.mean(axis=0), axis=1) == pytest.approx(0.15)
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(0.15 * 2**0.5)


@pytest.mark.parametrize(("directivity", "share"), [("omni", 1), ("cardioid", 0.5), ("figure_eight", 0)])
def test_directivity_shapes_the_direct_sound_and_the_tail(directivity, share):
    rooms = draw_rooms(12, microphones=RING | {"directivity": directivity}, rt60=0.7)
    for room in rooms:
        points = room.geometry.microphones
        fronts, paths = (points - points.mean(axis=0)) / 0.15, room.geometry.speakers[0] - points
        metres = np.linalg.norm(paths, axis=1)
        expected = (share + (1 - share) * (paths * fronts).sum(axis=1) / metres) / metres
        found = room.direct_responses[0].sum(axis=1)
        assert found / np.linalg.norm(found) == pytest.approx(expected / np.linalg.norm(expected), abs=0.01)

    # The tail against plane waves from all directions, for two neighbours on the ring.
    undo_decay = 10 ** (3 * np.arange(1000, 6000) / 16000 / 0.7)
    tails = np.concatenate([room.responses[:, :2, 1000:6000] * undo_decay for room in rooms])
    tails /= tails.std(axis=(1, 2), keepdims=True)
    hertz, cross = signal.csd(tails[:, 0], tails[:, 1], 16000, nperseg=512)
    found = cross.mean(axis=0) / signal.welch(tails, 16000, nperseg=512)[1].mean(axis=(0, 1))
    directions = np.random.default_rng(0).standard_normal((20000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    first, second = (share + (1 - share) * directions[:, axis] for axis in (0, 1))
    waves = np.exp(2j * np.pi * np.outer(hertz[4:60], directions @ [-0.15, 0.15, 0]) / 343)
    assert np.abs(found[4:60] - waves @ (first * second) / (first @ first)).max() < 0.12


def test_sixteen_speakers_stand_where_the_ranges_say():
    settings = {"length": [4, 6], "width": [5, 7], "height": 3, "wall_margin": 0.7, "distance": [1, 2.5]}
    for room in draw_rooms(10, 8000, np.arange(16), **settings):
        size, speakers = room.geometry.size, room.geometry.speakers
        assert np.all(size >= [4, 5, 3]) and np.all(size <= [6, 7, 3])
        assert np.all(speakers[:, :2] >= 0.7) and np.all(speakers[:, :2] <= size[:2] - 0.7)
        assert np.all(np.abs(np.linalg.norm(speakers - room.geometry.microphones, axis=1) - 1.75) <= 0.75)
        assert np.linalg.norm(speakers[:, None] - speakers, axis=-1)[np.triu_indices(16, 1)].min() >= 0.3


def test_no_position_belongs_to_a_slot():
    firsts = [room.positions[room.position_of_turn[0]] for room in draw_rooms(1600)]
    assert np.bincount(firsts) == pytest.approx([200] * 8, abs=50)


def test_speakers_move_at_the_asked_rate_and_only_to_free_places():
    turns, moves = np.tile(FOUR, 10), []
    for still, moving in zip(
        draw_rooms(60, turns=turns), draw_rooms(60, turns=turns, move_prob=0.3), strict=True
    ):
        places = moving.positions[moving.position_of_turn]
        assert (still.number, still.position_of_turn.tolist()) == (moving.number, turns.tolist())
        assert places[:4].tolist() == still.positions.tolist()
        assert all(len(set(places[turn : turn + 4])) == 4 for turn in range(37))
        assert len(moving.responses) == len(set(places))
        moves.append(places[4:] != places[:-4])
    assert np.mean(moves) == pytest.approx(0.3, abs=0.04)


def test_options_change_no_other_draw():
    next_numbers = set()
    for settings in ({"prob": 0}, {"prob": 1}, {"move_prob": 0.5}, {"microphones": RING}):
        rng = np.random.default_rng(0)
        open_rooms(Reverb(rooms=12, **settings), 16000, 4).draw(rng, FOUR)
        next_numbers.add(rng.random())
    assert len(next_numbers) == 1
    pairs = [
        (half, full) for half, full in zip(draw_rooms(200, prob=0.5), draw_rooms(200), strict=True) if half
    ]
    assert 80 < len(pairs) < 120
    assert all(np.array_equal(half.responses, full.responses) for half, full in pairs)


def test_bank_depends_on_its_seed_alone_and_leaves_global_state(tmp_path, monkeypatch):
    first, other = draw_rooms(1)[0], draw_rooms(1, seed=1)[0]
    monkeypatch.setenv("ONTHEFLY_SIM_CACHE", str(tmp_path))
    np.random.seed(5)
    threads = pyroomacoustics.constants.get("num_threads")
    again = draw_rooms(1)[0]
    assert np.random.random() == np.random.RandomState(5).random()
    assert pyroomacoustics.constants.get("num_threads") == threads
    assert again.bank.folder != first.bank.folder
    assert np.array_equal(again.responses, first.responses)
    assert again.bank.fingerprint == first.bank.fingerprint != other.bank.fingerprint
    assert len(set(first.bank.index["rt60"]) | set(other.bank.index["rt60"])) == 24
    assert len(pickle.dumps(first.bank)) < 400


def _first_responses(_):
    return draw_rooms(1, seed=77)[0].responses


def test_daemons_that_start_together_get_one_bank():
    with multiprocessing.get_context("fork").Pool(3) as pool:
        results = pool.map(_first_responses, range(3))
    assert all(np.array_equal(responses, results[0]) for responses in results)


def test_cached_banks_and_array_banks_need_no_audio_library():
    draw_rooms(1)
    script = """
import sys
sys.modules.update(dict.fromkeys(["pyroomacoustics", "soundfile", "soxr", "lhotse", "tqdm"]))
import numpy as np
from onthefly_sim.acoustics.noise import Noise, open_noise
from onthefly_sim.acoustics.reverb import Reverb, bank_from_arrays, open_rooms
rng = np.random.default_rng(0)
assert open_rooms(Reverb(prob=1, rooms=12), 16000, 4).draw(rng, np.arange(4)).responses.any()
assert "scipy.fft" not in sys.modules
assert bank_from_arrays([[0, 1, 0.5]], 16000).draw(rng, np.arange(4)).responses.any()
assert open_noise(Noise(), 4000).buffers[0].samples.any()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"length": 20, "width": 20, "height": 8, "rt60": [0.1, 0.2]}, "rt60: no room can meet"),
        ({"microphones": {"position": [11, 1, 1]}}, "array lies outside"),
        ({"microphones": {"count": 8, "spacing": 5}}, "array lies outside"),
        ({"microphones": {"coordinates": [[0, 0, 5]]}}, "array lies outside"),
        ({"microphones": {"position": [9, 9, 1]}, "rt60": 0.08}, "microphones lie outside"),
        ({"microphones": {"count": 3, "coordinates": [[0, 0, 0]]}}, "leave count out"),
        ({"microphones": {"count": 3, "facing": [0, 90]}}, "2 angles for 3"),
        ({"wall_margin": 5}, "leaves no floor"),
        ({"speaker_height": 5}, "above every ceiling"),
        ({"distance": 30}, "does not fit"),
        ({"distance": 0.1, "speaker_spacing": 1}, "lower speaker_spacing"),
        ({"rooms": 100_000, "microphones": {"count": 64}}, "over the limit"),
    ],
)
def test_impossible_rooms_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        open_rooms(Reverb(**settings), 16000, 4)


def test_settings_survive_plain_values():
    reverb = Reverb(microphones={"coordinates": np.eye(3) / 10, "facing": 90}, rt60=0.4)
    assert Reverb.from_dict(reverb.to_dict()) == reverb
