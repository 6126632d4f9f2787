from types import SimpleNamespace

import pytest

from pypilot_apps.common.blocks import read_blocks
from tests.common.packing import PACKINGS


@pytest.mark.parametrize("packing", PACKINGS)
def test_reading_advances_by_the_stored_size(source_of, packing):
    source, steps = source_of(PACKINGS[packing](b"1,2\n" * 999)), []
    list(read_blocks(source, progress=SimpleNamespace(advance=steps.append), block_bytes=500))
    assert sum(steps) == source.size
