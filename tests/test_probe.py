import runpy

import numpy as np
import torch

import onthefly_sim as ots
from benchmarks import probe


def test_the_probe_computes_what_its_reference_does(corpus, shared_data, tmp_path):
    reference = runpy.run_path(str(shared_data.parent / "tools" / "probe.py"))
    ots.export_sessions(
        ots.SessionDataset(corpus, ots.Config(duration=12)), tmp_path, 2, jobs=1, progress=False
    )
    test, threads = shared_data / "real" / "broadcast", torch.get_num_threads()
    found = probe.probe(tmp_path, [test], [0], steps=2)["broadcast"]
    net = reference["train"](reference["load_training"](tmp_path), 0, 2)
    torch.set_num_threads(threads)
    np.testing.assert_equal(found, reference["evaluate"](net, reference["load_test"](test)))
