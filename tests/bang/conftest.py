import pytest

from pypilot_apps.bang import parts, quotes, reader, tables


@pytest.fixture
def small_blocks(monkeypatch):
    """Shrink every unit, so that a small file has many seams and reaches the NumPy views."""
    monkeypatch.setattr(parts, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(parts, "_SEARCH_BYTES", 300)
    monkeypatch.setattr(reader, "_PARSED_BYTES", 800)
    monkeypatch.setattr(reader, "_FIRST_BYTES", 200)
    monkeypatch.setattr(quotes, "_LONGEST_RECORD", 6000)
    monkeypatch.setattr(tables, "_TABLE_RECORDS", 100)
