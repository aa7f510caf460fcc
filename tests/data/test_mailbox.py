import pytest
import torch

from onthefly_sim.data import mailbox


@pytest.mark.skipif(not mailbox.IS_AVAILABLE, reason="needs anonymous memory files")
def test_a_large_parcel_is_collected_whole_on_threads(monkeypatch):
    # Pinning needs a GPU, and the copy does not.
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda *shape, pin_memory=False, **options: empty(*shape, **options))
    sent = {"large": torch.arange(3 * mailbox.BYTES_PER_THREAD // 8 + 1), "small": torch.arange(3.0)}
    box = mailbox.Mailbox(2)
    torch.testing.assert_close(box.post(sent, 1).collect(pinned=True), sent, atol=0, rtol=0)
