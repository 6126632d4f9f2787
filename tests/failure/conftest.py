import functools

import pytest


@pytest.fixture(params=["real", pytest.param("simulated", marks=pytest.mark.long)])
def launch_either(request, launch):
    """A failure gives the same report and status on real ranks and on simulated ones."""
    return launch if request.param == "real" else functools.partial(launch, simulated=[])
