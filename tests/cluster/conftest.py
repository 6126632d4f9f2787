import shutil
import tempfile
from pathlib import Path

import pytest

from tests.cluster.slurm import Cluster

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def cluster():
    """Two nodes, in a folder that holds the programs. Slurm's sockets need its path to be short."""
    with tempfile.TemporaryDirectory(prefix="cluster-") as folder, Cluster(Path(folder)) as nodes:
        shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)
        yield nodes


@pytest.fixture
def slurm(cluster):
    cluster.start_slurm()
    return cluster
