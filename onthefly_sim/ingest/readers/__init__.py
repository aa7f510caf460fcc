"""One module per alignment format. Each yields `Transcript`s; `formats` picks the module."""
