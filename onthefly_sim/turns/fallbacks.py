"""Drafts for scenes that the turn model's own drafts cannot meet."""

import numpy as np

from onthefly_sim.turns.draft import Draft, Scene, turns_at

BLOCK_SECONDS = 6.0
# The share of blocks in which one voice lies wholly inside the other.
NESTED_SHARE = 1 / 3


def stacked_draft(scene: Scene, like: Draft, rng: np.random.Generator) -> Draft:
    """For much overlap: blocks of speech between pauses, each with two voices at the scene's ratio.

    Further speakers talk during the overlap, or take over from others if `max_simultaneous` allows no more.
    """
    assert scene.overlap is not None
    silence, own_gap = (scene.silence or 0) * scene.length, scene.own_gap
    speech = scene.length - silence
    blocks = max(1, min(round(speech / scene.samples(BLOCK_SECONDS)), int(silence / (2 * own_gap))))
    sizes = rng.dirichlet([8] * blocks) * speech
    pauses = rng.dirichlet([2] * (blocks + 1)) * (silence - own_gap * (blocks - 1))
    voices = max(2, -(-scene.speakers // blocks))
    lanes, order = min(voices, scene.max_simultaneous), rng.permutation(scene.speakers).tolist()
    rows, now = [], 0.0
    for block, (size, pause) in enumerate(zip(sizes.tolist(), pauses.tolist(), strict=False)):
        now += pause
        begin = now + rng.random() * (1 - scene.overlap) * size
        end, block_end = begin + scene.overlap * size, now + size
        spans = (
            [(now, block_end), (begin, end)]
            if rng.random() < NESTED_SHARE
            else [(now, end), (begin, block_end)]
        )
        for lane, span in enumerate(spans + [(begin, end)] * (lanes - 2)):
            own = range(lane, voices, lanes)
            length = (span[1] - span[0]) / len(own)
            for at, voice in enumerate(own):
                rows.append(
                    (span[0] + at * length, -length, order[(block * voices + voice) % scene.speakers])
                )
        now = block_end + own_gap
    starts, lengths, speakers = np.array(sorted(rows)).T
    turns = turns_at(speakers, starts, np.maximum(-lengths, 1))
    return Draft(turns, int(pauses[-1]), stagger=0.0, pause_bounds=like.pause_bounds)


def one_turn_each(scene: Scene) -> Draft:
    """The draft that always fits: the speakers one after another, with words cut short if they must be."""
    slot = scene.length // scene.speakers
    length = max(round(slot * (1 - (scene.silence or 0))), min(slot, scene.samples(0.25)))
    starts = np.arange(scene.speakers) * slot + (slot - length) // 2
    return Draft(turns_at(range(scene.speakers), starts, length), keeps_timing=True)
