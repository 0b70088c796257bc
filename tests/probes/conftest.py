import pytest

from probes.rig import Watch


@pytest.fixture
def watch(spawn, tmp_path):
    """Starts `accountd --pid`."""
    return lambda pid, *arguments, **options: Watch(spawn, tmp_path, pid, *arguments, **options)
