# Clean sessions with only the silence and overlap ratios of AMI: `meetings` is the preset fitted to AMI. The ratios
# are those of Table 1 of Park et al. 2023 (arXiv 2310.12371).
speakers: 4
silence: {mean: 0.1814, var: 0.0081}
overlap: {mean: 0.1473, var: 0.0047}
