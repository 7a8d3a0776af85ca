import pytest
from labelling import Job, write_photos


@pytest.fixture
def job(build, tmp_path):
    job = Job(build / "ommat", tmp_path / "out")
    with job.mock:
        yield job


@pytest.fixture
def photos(tmp_path):
    """Writes that many numbered pictures, and gives their folder."""
    return lambda count: write_photos(tmp_path / "photos", count)
