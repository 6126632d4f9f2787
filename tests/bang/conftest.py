import pytest

from pypilot_apps.bang import parts, reader, tables


@pytest.fixture
def small_blocks(monkeypatch):
    """Shrink every unit, so that a small file has many seams and reaches the scanner."""
    monkeypatch.setattr(parts, "_BLOCK_BYTES", 3000)
    monkeypatch.setattr(parts, "_SEARCH_BYTES", 300)
    monkeypatch.setattr(reader, "_PARSED_RECORDS", 3)
    monkeypatch.setattr(reader, "_LONGEST_RECORD", 6000)
    monkeypatch.setattr(reader, "MOST_RECORDS", 20)
    monkeypatch.setattr(tables, "_TABLE_ITEMS", 50)
