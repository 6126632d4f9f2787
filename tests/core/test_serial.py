"""With one process, the same program runs through empty bundles."""

import numpy as np
import pytest

import pypilot as pi


@pytest.fixture
def pilot():
    return pi.configure([])


def test_empty_bundles(pilot):
    out, shares = pilot.broadcaster(pi.MAIN, []), pilot.scatterer(pi.MAIN, [])
    rows, total, ready = pilot.gatherer([], pi.MAIN), pilot.reducer([], pi.MAIN), pilot.selector([])

    def main(own):
        out.broadcast("%d", 1)
        shares.scatter("%d %s", [], [])
        out.close()
        assert rows.gather("%d") == [] and rows.gather("%d %s") == ([], [])
        assert total.reduce("%&&/d %max/lf", own=(5, 2)) == (1, 2.0)
        assert ready.try_select() is None
        with pytest.raises(pi.ChannelClosed):
            ready.select()
        with pytest.raises(pi.PilotError, match="own="):
            total.reduce("%+/d")
        return total.reduce("%+/3lf", own=own)

    own = np.arange(3.0)
    result = pilot.run(main, own)
    assert result.tolist() == [0, 1, 2] and not np.shares_memory(result, own)
    assert (pilot.size, pilot.is_main) == (1, True) and pilot.elapsed() > 0


def test_values_are_checked_as_they_would_be_on_many_ranks(pilot):
    out, total = pilot.broadcaster(pi.MAIN, []), pilot.reducer([], pi.MAIN)

    def main():
        with pytest.raises(pi.FormatError, match="not an integer"):
            out.broadcast("%d", 1.5)
        for fmt, own in [("%+/d", 1.5), ("%d", 1), ("%&/f", 1), ("%+/b", 1), ("%+/d%+/d", 1)]:
            with pytest.raises(pi.FormatError):
                total.reduce(fmt, own=own)
        return "checked"

    assert pilot.run(main) == "checked"


def test_an_error_reaches_the_caller_and_another_job_can_follow(pilot):
    with pytest.raises(ZeroDivisionError):
        pilot.run(lambda: 1 / 0)
    assert pi.configure([]).run(lambda: 5) == 5
