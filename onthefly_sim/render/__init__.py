"""From sessions to audio: pack on the host, mix on the device."""
