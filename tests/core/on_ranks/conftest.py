import pytest

import pypilot as pi


@pytest.fixture(params=["", "d"], ids=["buffered", "unbuffered"])
def pilot(request):
    return pi.configure([], services=request.param)


@pytest.fixture
def buffered():
    return pi.configure([])
