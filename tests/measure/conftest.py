import sys

import pytest

from pypilot.measure import Supervisor
from tests import support


@pytest.fixture
def supervisor():
    support.need(sys.platform == "linux", "whole trees are measured only on Linux")
    with Supervisor() as supervisor:
        yield supervisor
