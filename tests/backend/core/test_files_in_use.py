"""Windows refuses to change a file that another program has open. Elsewhere that is imitated."""

import os
import shutil
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from nerflab import api
from nerflab.backend.core.errors import InUseError
from nerflab.backend.core.files import atomic, folders
from nerflab.backend.core.files.atomic import move, read_json, remove_file, write_json
from nerflab.backend.training import recorder
from nerflab.backend.training.model_file import read_model, write_model

pytestmark = pytest.mark.windows

STORED = Path(__file__).parents[2] / "fixtures/format-1"


@pytest.fixture
def held(monkeypatch):
    """Holds a file open as a scanner does, for some seconds or for the whole block."""
    opened = {}

    def refusing(function):
        def call(*paths, **options):
            if any(Path(file).is_relative_to(path) for file in list(opened) for path in paths):
                raise PermissionError(13, "Access is denied")
            return function(*paths, **options)

        return call

    if sys.platform != "win32":
        monkeypatch.setattr(atomic, "OPEN_FILES_ARE_HELD", True)
        for name in ("replace", "rename", "unlink"):
            monkeypatch.setattr(os, name, refusing(getattr(os, name)))

    @contextmanager
    def hold(path, seconds=3600):
        def release():
            if file := opened.pop(path, None):
                file.close()

        opened[path], timer = path.open("rb"), threading.Timer(seconds, release)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            release()

    return hold


def test_replacing_and_removing_wait_for_a_scanner(held, tmp_path):
    path = tmp_path / "run.json"
    write_json(path, 1)
    with held(path, 0.2):
        write_json(path, 2)
    assert read_json(path) == 2
    with held(path, 0.2):
        move(path, tmp_path / "moved.json")
    with held(tmp_path / "moved.json", 0.2):
        remove_file(tmp_path / "moved.json")
    assert not any(tmp_path.iterdir())


def test_a_file_that_stays_open_is_named_and_kept(held, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_SCAN_SECONDS", 0.1)
    path = tmp_path / "scores.csv"
    write_json(path, 1)
    with held(path), pytest.raises(InUseError, match=r"scores\.csv is open in another program"):
        write_json(path, 2)
    assert list(tmp_path.iterdir()) == [path] and read_json(path) == 1


def test_training_goes_on_while_a_viewer_holds_the_preview(held, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    model = tmp_path / "run/model.safetensors"
    before = model.read_bytes()
    with held(tmp_path / "run/preview.png"):
        api.train(tmp_path / "dataset", tmp_path / "run", resume=True, steps=3)
    assert model.read_bytes() != before


def test_a_loaded_model_does_not_hold_its_file(tmp_path):
    path = Path(shutil.copy(STORED / "run/model.safetensors", tmp_path))
    header, arrays = read_model(path, lambda *parts: parts)
    copies = {name: array.clone() for name, array in arrays.items()}
    with path.open("r+b") as file:  # which tensors that map the file would show
        file.write(bytes(path.stat().st_size))
    assert all(arrays[name].equal(copy) for name, copy in copies.items())
    write_model(path, header, arrays)


def test_a_folder_that_received_nothing_goes_with_its_lock(tmp_path):
    with folders.locked(tmp_path / "new"):
        assert (tmp_path / "new" / folders.LOCK_FILE).exists()
    assert not any(tmp_path.iterdir())


def test_a_checkpoint_that_cannot_be_saved_does_not_end_training(held, tmp_path, monkeypatch):
    class Releasing(api.Monitor):
        def note(self, message):
            if "checkpoint was skipped" in message:
                holding.close()
                self.stop_requested = True

    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(atomic, "_SCAN_SECONDS", 0.1)
    monkeypatch.setattr(recorder, "_FIRST_CHECKPOINT_SECONDS", 0)
    model = tmp_path / "run/model.safetensors"
    before = model.read_bytes()
    with ExitStack() as holding:
        holding.enter_context(held(model))
        result = api.train(
            tmp_path / "dataset", model.parent, resume=True, steps=9, monitor=Releasing()
        )
    assert result["stopped"] and model.read_bytes() != before
