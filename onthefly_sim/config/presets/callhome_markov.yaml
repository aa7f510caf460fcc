# The Markov model of Polok et al. 2026 (arXiv 2605.15442) with its CallHome matrix, open loop.
speakers: {1: 1, 2: 3, 3: 6, 4: 10}
silence: null
overlap: null
turns: {model: markov, transitions: callhome_chain}
