# The CallHome transitions of Polok et al. 2026 (arXiv 2605.15442) with an overlap boost, open loop.
# The factor is this package's choice.
speakers: {1: 1, 2: 3, 3: 6, 4: 10}
silence: null
overlap: null
turns: {model: markov, transitions: callhome, boost: 2}
