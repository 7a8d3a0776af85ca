import pytest
from colours import CHOICES, judge, number_in, write_colours
from labelling import Job


class CascadeJob(Job):
    def __init__(self, program, out, embedder):
        super().__init__(program, out)
        self.embedder = embedder
        self.mock.script = judge()

    def command(self, source, *flags):
        return super().command(source, "--cascade", "--choices", CHOICES, "--embedder", self.embedder, *flags)

    def questions(self):
        """The numbers of the pictures that were asked about since this was last called."""
        calls, self.mock.calls = self.mock.calls, []
        return [number for number in map(number_in, calls) if number is not None]

    def right(self):
        return sum(name.startswith(f"{answer}/") for name, answer in self.answers().items())


@pytest.fixture
def embedder(tiny_model):
    return tiny_model("siglip")


@pytest.fixture
def job(build, tmp_path, embedder):
    job = CascadeJob(build / "ommat", tmp_path / "out", embedder)
    with job.mock:
        yield job


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """120 pictures, which no test may change."""
    return write_colours(tmp_path_factory.mktemp("colours"), range(120))


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    return write_colours(tmp_path_factory.mktemp("examples"), range(900, 912))
