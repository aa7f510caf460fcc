# The ratios of CallHome telephone calls in Table 1 of Park et al. 2023 (arXiv 2310.12371).
speakers: 2
silence: {mean: 0.1473, var: 0.0061}
overlap: {mean: 0.0754, var: 0.0020}
