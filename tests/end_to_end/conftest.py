import subprocess

import pytest


@pytest.fixture(autouse=True)
def leave_no_process(monkeypatch):
    """A test that fails halfway must not leave its endless job behind."""
    started = []

    class Tracked(subprocess.Popen):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Tracked)
    yield
    for process in started:
        process.kill()
        process.wait()
