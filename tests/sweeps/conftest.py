import pytest

from jaxcb._backends import base
from jaxcb._engine import waves
from jaxcb.sweeps import _checkpoints, _folder, _schedule


@pytest.fixture
def small_pieces(monkeypatch):
    """Cut every batch into the smallest pieces that fill a block."""
    monkeypatch.setattr(base, "cores", lambda: 1)
    monkeypatch.setattr(_schedule, "_MOST_BYTES_PER_PIECE", 1)


@pytest.fixture
def eager_checkpoints(monkeypatch):
    """Make calls of a few rounds, and save after each."""
    monkeypatch.setattr(waves, "_FIRST_CALL_BYTES", 1)
    monkeypatch.setattr(waves, "_pace_of", lambda program: waves._Pace())
    monkeypatch.setattr(waves, "_SECONDS_PER_CALL", 1e-9)
    monkeypatch.setattr(waves, "_OVERHEADS_PER_CALL", 0)
    monkeypatch.setattr(_checkpoints, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(_checkpoints, "_PATIENCE", 0)


@pytest.fixture
def saves(monkeypatch, eager_checkpoints):
    """A list that grows by one for each checkpoint saved. Ctrl-C follows the twentieth."""
    save, saved = _folder.Folder.save_checkpoint, []

    def save_and_crash(*arguments):
        saved.append(save(*arguments))
        if len(saved) == 20:
            raise KeyboardInterrupt

    monkeypatch.setattr(_folder.Folder, "save_checkpoint", save_and_crash)
    return saved
