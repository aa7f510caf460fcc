"""An embedding diarizer in the manner of TitaNet with a multi-scale diarization decoder (MSDD)."""
