import numpy as np
import pytest
import soundfile
import torch

import onthefly_sim as ots
from onthefly_sim.base.randomness import Key
from onthefly_sim.plan.targets import SessionTargets
from tests.support import decibels

SHORT = ots.Config(duration=6, speakers=2)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """A minute in which ann hums at 0.1 during the even seconds, and bob at 0.2 from 10.5 s to 40 s."""
    folder = tmp_path_factory.mktemp("real")
    time = np.arange(60 * 16000) / 16000
    soundfile.write(folder / "talk.wav", 0.1 * (time % 2 < 1) + 0.2 * ((time >= 10.5) & (time < 40)), 16000)
    turns = [(second, 1, "ann") for second in range(0, 60, 2)] + [(10.5, 29.5, "bob")]
    lines = [f"SPEAKER talk 1 {start} {length} <NA> <NA> {who} <NA> <NA>\n" for start, length, who in turns]
    (folder / "talk.rttm").write_text("".join(lines))
    return ots.Recordings.from_rttm(folder, folder / "talk.rttm")


def test_a_blend_draws_its_configs_by_weight(corpus):
    blend = ots.Blend([SHORT, SHORT.replace(speakers=3, duration=4)], weights=[3, 1])
    dataset = ots.SessionDataset(corpus, blend)
    made = [dataset.session(index) for index in range(400)]
    assert {(session.duration, len(session.speakers)) for session in made} == {(6, 2), (4, 3)}
    assert np.mean([session.duration == 4 for session in made]) == pytest.approx(0.25, abs=0.06)
    assert dataset.collate(made[:16]).targets.shape == (16, 75, 3)


def test_a_curriculum_by_epoch_moves_ratios_in_a_line_and_other_settings_by_share(corpus):
    stages = {2: SHORT.replace(overlap=0), 6: SHORT.replace(overlap=0.4, noise={"prob": 1})}
    dataset = ots.SessionDataset(corpus, ots.Curriculum(stages))
    for epoch, progress in [(0, 0), (2, 0), (3, 0.25), (5, 0.75), (6, 1), (99, 1), (-1, 1)]:
        made = [dataset.session(index, epoch) for index in range(150)]
        assert [session.target_overlap for session in made] == pytest.approx([0.4 * progress] * 150)
        assert np.mean([session.snr_db is not None for session in made]) == pytest.approx(progress, abs=0.1)


def test_a_curriculum_by_step_counts_across_epochs(corpus):
    stages = {0: SHORT.replace(overlap=0), 10: SHORT.replace(overlap=0.5)}
    dataset = ots.SessionDataset(corpus, ots.Curriculum(stages, sessions_per_step=4), sessions_per_epoch=20)
    assert [dataset.session(index, 1).target_overlap for index in (0, 3, 4)] == pytest.approx(
        [0.25, 0.25, 0.3]
    )
    sudden = ots.SessionDataset(corpus, ots.Curriculum(stages, 4, "sudden"))
    assert [sudden.session(index).target_overlap for index in (39, 40)] == [0, 0.5]


def test_real_crops_get_targets_that_fit_their_audio(recordings):
    dataset = ots.SessionDataset(
        None, SHORT.replace(targets={"frame_shift": 0.01, "soft": True}, levels=None), real=recordings
    )
    batch = next(iter(ots.SessionLoader(dataset, 12, num_workers=1, device="cpu")))
    assert batch.is_real.all()
    loudness = torch.tensor(
        [{"ann": 0.1, "bob": 0.2}[name.split("/")[-1]] for name in dataset.speakers] + [0]
    )
    expected = (batch.targets * loudness[batch.speakers][:, None]).sum(2)
    assert torch.allclose(batch.audio.view(12, 600, 160).mean(2)[:, 1:-1], expected[:, 1:-1], atol=2e-3)


def test_real_crops_get_the_levels_and_effects_of_the_config(tmp_path):
    labelled = tmp_path / "talk.rttm"
    labelled.write_text("".join(f"SPEAKER talk 1 {at} 1 <NA> <NA> ann <NA> <NA>\n" for at in range(0, 60, 2)))
    time = np.arange(60 * 16000) / 16000
    soundfile.write(tmp_path / "talk.wav", 0.3 * np.sin(2 * np.pi * 100 * time) * (time % 2 < 1), 16000)
    recordings = ots.Recordings.from_rttm(tmp_path, labelled)

    def audio(**changes):
        dataset = ots.SessionDataset(None, SHORT.replace(**changes), real=recordings)
        batch = dataset.collate([dataset.session(index) for index in range(60)], "cpu")
        return batch.audio, batch.vad.repeat_interleave(batch.audio.shape[1] // batch.vad.shape[1], 1) > 0

    for level in (-40, -25):
        heard, is_speech = audio(levels={"session_db": level, "speaker_db": 0, "turn_db": 0})
        assert decibels(heard[is_speech]) == pytest.approx(level, abs=1)
    plain, _ = audio()
    scored = ots.SessionDataset(None, ots.Config.preset("vad"), real=recordings, split="validation")
    assert [np.abs(scored.session(index).load_audio()).max() for index in range(9)] == pytest.approx(
        [0.3] * 9, abs=1e-3
    )
    for place in ("speaker", "speech", "mix"):
        clipped, _ = audio(effects={place: [{"effect": "clipping", "depth_db": 20}]})
        torch.testing.assert_close(clipped.amax(1), plain.amax(1) / 10)
    assert decibels(audio(channel={"prob": 1})[0]) < decibels(plain) - 25


@pytest.mark.parametrize("device", ["cpu", "cuda"], ids=["cpu code", "gpu code"])
def test_real_and_simulated_sessions_share_a_batch_above_the_stores_rate(corpus, recordings, device):
    config = SHORT.replace(sample_rate=48000, real_share=0.5, speed=[0.9, 1], duration=[3, 4])
    dataset = ots.SessionDataset(corpus, config, real=recordings)
    made = [dataset.session(index) for index in range(6)]
    batch = dataset.collate(made, device).to("cpu")
    assert 0 < batch.is_real.sum() < 6
    for audio, session in zip(batch.audio, made, strict=True):
        alone = dataset.collate([session], "cpu").audio[0]
        torch.testing.assert_close(audio[: session.length], alone, atol=1e-5, rtol=0)
        assert not audio[session.length :].any()


def test_the_real_share_is_met_and_can_rise(corpus, recordings):
    stages = {0: SHORT, 4: SHORT.replace(real_share=0.8)}
    dataset = ots.SessionDataset(corpus, ots.Curriculum(stages), real=recordings)
    shares = [
        np.mean([bool(dataset.session(index, epoch).recording) for index in range(300)])
        for epoch in (0, 2, 4)
    ]
    assert shares == pytest.approx([0, 0.4, 0.8], abs=0.06)
    made = [dataset.session(index, 2) for index in range(8)]
    batch, on_gpu_path = dataset.collate(made, "cpu"), dataset.collate(made, "cuda")
    assert 0 < batch.is_real.sum() < 8
    assert torch.allclose(batch.audio, on_gpu_path.audio, atol=1e-5)
    for session, speakers in zip(made, batch.speakers.tolist(), strict=True):
        assert tuple(dataset.speakers[speaker] for speaker in speakers if speaker >= 0) == session.speakers


def test_validation_holds_no_real_training_recording(corpus, recordings):
    module = ots.SessionDataModule(corpus, SHORT.replace(real_share=0.9), 8, real=recordings, val_sessions=16)
    assert not any(batch.is_real.any() for batch in module.val_dataloader())
    module = ots.SessionDataModule(corpus, SHORT, 8, val_real=recordings, val_sessions=16)
    assert all(batch.is_real.all() for batch in module.val_dataloader())


@pytest.mark.parametrize(
    ("schedule", "with_real", "message"),
    [
        (ots.Blend([SHORT, SHORT.replace(sample_rate=8000)]), False, "sample_rate: configs .* must agree"),
        (SHORT.replace(real_share=0.5), False, "real_share and real= go together"),
        (SHORT, True, "real_share and real= go together"),
        (SHORT.replace(real_share=0.5, stems=True), True, "no stems"),
    ],
)
def test_programs_that_cannot_share_a_batch_are_refused(corpus, recordings, schedule, with_real, message):
    with pytest.raises(ots.ConfigError, match=message):
        ots.SessionDataset(corpus, schedule, real=recordings if with_real else None)


def test_a_curriculum_between_a_crop_and_a_whole_session_delivers_their_length(corpus):
    stages = {0: SHORT.replace(duration=300, crop=10), 10: SHORT.replace(duration=10)}
    dataset = ots.SessionDataset(corpus, ots.Curriculum(stages))
    assert {dataset.session(index, epoch).duration for index in range(6) for epoch in (1, 5, 9)} == {10}


def test_the_lengths_of_a_session_and_of_its_crop_are_drawn_apart():
    config = ots.Config(duration=[20, 60], crop=[2, 10])
    drawn = [SessionTargets.draw(config, Key(0, 0, index)) for index in range(400)]
    assert abs(np.corrcoef([(one.duration, one.crop) for one in drawn], rowvar=False)[0, 1]) < 0.15
