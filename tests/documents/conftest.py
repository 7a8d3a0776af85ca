import pytest
from labelling import Job
from servers import Server


@pytest.fixture
def job(build, tmp_path):
    job = Job(build / "ommat", tmp_path / "out")
    with job.mock:
        yield job


@pytest.fixture
def front(build, job, tmp_path):
    """A server before the job's upstream."""
    config = '[media]\nallow_networks = ["127.0.0.0/8"]\n'
    server = Server(build / "ommat", tmp_path, "--upstream", job.mock.url, config=config)
    yield server
    server.stop()


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save
