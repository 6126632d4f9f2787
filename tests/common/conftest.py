import pytest

from pypilot_apps.common.discovery import find_sources


@pytest.fixture
def source_of(tmp_path):
    """Save bytes under a name that says nothing of them, and return their one source."""

    def source_of(data, name="input"):
        (tmp_path / name).write_bytes(data)
        [source] = find_sources([tmp_path / name])
        return source

    return source_of
