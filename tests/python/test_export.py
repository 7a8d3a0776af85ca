import os
import warnings

import ommat
import pytest
from exports import choosing, read_lerobot
from labelling import say, write_photos
from robot_datasets import Camera, Spec, write_dataset
from upstreams import MockUpstream


def test_what_label_returns_is_exported_and_losses_are_warned_of(tmp_path):
    photos = write_photos(tmp_path / "photos", 4)
    with MockUpstream(owned_by="ommat") as mock:
        mock.script = choosing(["even", "odd"], lambda number: "odd" if number % 2 else "even")
        labels = ommat.label(photos, prompt="Which?", choices=["even", "odd"], out=tmp_path / "job", upstream=mock.url)
    (photos / "003.png").unlink()
    with pytest.warns(UserWarning, match="1 item that the source no longer has") as warned:
        done = ommat.export(labels, to=tmp_path / "out", format="folders", only="odd", min_probability=0.5)
    assert (len(warned), done.exported, done.left_out) == (1, 1, {"other_answer": 2, "missing": 1})
    assert os.listdir(os.path.join(done, "odd")) == ["001.png"]


def test_duplicates_are_dropped_without_a_warning(samples, tiny_model, tmp_path):
    photos = [samples / "vlm-photos" / name for name in ("coffee.png", "coins.png", "coffee.png")]
    with MockUpstream(owned_by="ommat") as mock:
        mock.script = lambda call: say(call, "photo")
        labels = ommat.label(photos, prompt="What?", out=tmp_path / "job", upstream=mock.url)
    options = {"drop_duplicates": True, "embedder": tiny_model("siglip"), "threads": 1}
    with warnings.catch_warnings(action="error"):
        done = ommat.export(labels, to=tmp_path / "out", format="folders", **options)
    assert done.left_out == {"duplicate": 1}
    assert sorted(os.listdir(tmp_path / "out/photo")) == ["coffee.png", "coins.png"]


def test_a_dataset_needs_no_job_and_errors_name_arguments(tmp_path, capfd):
    cameras = [Camera(gop=50, one_take=True), Camera("hand", codec="mpeg4", gop=50, one_take=True)]
    source, out = write_dataset(tmp_path / "source", Spec(cameras=cameras)), tmp_path / "out"
    for options, message in (
        ({"min_probability": 0.5}, "min_probability needs a job"),
        ({"min_probability": 50}, "min_probability is 50"),
        ({"embedder": "any"}, "embedder serves only drop_duplicates"),
        ({"only": []}, "at least one answer"),
        ({"format": "csv"}, "format is 'csv'"),
    ):
        with pytest.raises(ommat.BadInputError, match=message):
            ommat.export(source, to=out, **{"format": "lerobot"} | options)
    capfd.readouterr()
    with pytest.warns(UserWarning, match="again for 2 episodes"):
        assert ommat.export(source, to=out, format="lerobot", episodes=[2, 1]).exported == 2
    assert capfd.readouterr().err == ""
    assert len(read_lerobot(out)) == 16
