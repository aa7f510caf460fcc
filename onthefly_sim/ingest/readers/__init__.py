"""One module per alignment format. Each yields `Alignment`s; `formats` picks the module."""
