import ommat
import pytest
from documents import numbered_pdf
from labelling import write_photos
from scripted_models import PAGE, write_scripted_model

MARKDOWN = "# Hi\n\nyou"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    write_scripted_model(folder / "ibm-granite/granite-docling-258M")
    return folder


def test_a_model_converts_a_page_at_a_time(home):
    report = numbered_pdf(range(3))
    with ommat.Model(home / "ibm-granite/granite-docling-258M", threads=1) as model:
        assert list(model.stream(files=report, pages="1,3", markdown=True)) == [MARKDOWN, "\n\n" + MARKDOWN]
        [answer] = model.generate_batch([{"files": report}], pages="2-3", markdown=True, max_tokens=8)
        assert (answer.text, answer.finish_reason, answer.usage.completion_tokens) == ("# Hi\n\n# Hi", "length", 16)
        assert ["missing" in notice for notice in answer.notices] == [True, True]
        assert ommat.doctags_to_markdown(model.generate("Read it.").text) == MARKDOWN

        with pytest.raises(ommat.BadInputError, match="markdown and choices"):
            model.generate(files=report, markdown=True, choices=["a", "b"])
        with pytest.raises(ommat.BadInputError, match="prompt"):
            model.generate(files=report)


def test_a_job_has_its_own_default_model(home, tmp_path, monkeypatch):
    monkeypatch.chdir(home)
    labels = ommat.label(write_photos(tmp_path / "scans", 1), markdown=True, out=tmp_path / "out", threads=1)
    assert labels.to_arrow()["doctags"].to_pylist() == [PAGE]
    assert (tmp_path / "out/markdown/000.md").read_text() == MARKDOWN + "\n"


def test_special_tokens_are_kept_on_request(tmp_path):
    with ommat.Model(write_scripted_model(tmp_path, "<box>12</box>"), threads=1) as model:
        assert [model.generate("Hi", keep_special_tokens=keep).text for keep in (None, True)] == ["12", "<box>12</box>"]
