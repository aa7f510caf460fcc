"""Microphones and lines. Each built-in effect is one file, written as a user's is, and one line here."""

from onthefly_sim.effects.band_limit import BandLimit as BandLimit
from onthefly_sim.effects.clipping import Clipping as Clipping
from onthefly_sim.effects.codec import Codec as Codec
from onthefly_sim.effects.drift import Drift as Drift
from onthefly_sim.effects.effect import Effect as Effect
from onthefly_sim.effects.equaliser import Equaliser as Equaliser
from onthefly_sim.effects.filter import Filter as Filter
from onthefly_sim.effects.gain import Gain as Gain
from onthefly_sim.effects.gain_control import GainControl as GainControl
from onthefly_sim.effects.gate import Gate as Gate
from onthefly_sim.effects.mulaw import Mulaw as Mulaw
from onthefly_sim.effects.packet_loss import PacketLoss as PacketLoss
from onthefly_sim.effects.telephone import Telephone as Telephone
