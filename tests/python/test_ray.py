"""Jobs on a real cluster of two nodes, with a real S3 server."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from labelling import number_of, say
from ray_cluster import Cluster
from robot_datasets import Spec, task_of, write_dataset
from s3_server import s3_server  # noqa: F401
from servers import PATIENCE, wait_for
from upstreams import MockUpstream, answer, frames, png


@pytest.fixture(scope="module")
def cluster(s3_server, real_models):  # noqa: F811
    pytest.importorskip("ray")
    with contextlib.closing(Cluster(s3_server.variables)) as cluster:
        cluster.add_node()
        cluster.add_node()
        yield cluster


def run_driver(cluster, script, *arguments):
    command = [sys.executable, "-c", script, cluster.address, *map(str, arguments)]
    support, variables = Path(__file__).parents[1] / "support", os.environ | cluster.variables
    done = subprocess.run(command, cwd=support, env=variables, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.extras
def test_a_dataset_is_labelled_as_on_one_machine_and_read_as_rows(cluster, ommat, tiny_model, tmp_path):
    dataset = write_dataset(tmp_path / "dataset", Spec(lengths=(5, 3, 6, 4)))
    flags = ["--prompt", "{task}?", "--model", tiny_model("vision"), "--max-tokens", 4, "--temperature", 1, "--seed", 7]
    ommat("label", dataset, *flags, "--out", tmp_path / "alone")
    script = """if True:
        import json, sys, ommat
        from robot_datasets import read_index
        address, dataset, model, out = sys.argv[1:]
        labels = ommat.ray.label(
            dataset, prompt="{task}?", model=model, max_tokens=4, temperature=1, seed=7, out=out, address=address
        )
        rows = ommat.ray.read_frames(dataset, parallelism=3).take_all()
        shown = sorted([int(row["index"]), read_index(row["observation.images.top"])[0], row["task"]] for row in rows)
        print(json.dumps([labels.answered, shown]))
    """
    answered, shown = run_driver(cluster, script, dataset, tiny_model("vision"), tmp_path / "spread")

    assert answered == 18
    alone = pq.read_table(tmp_path / "alone" / "labels.parquet")
    assert len(set(alone["answer"].to_pylist())) > 9
    assert pq.read_table(tmp_path / "spread" / "labels.parquet").equals(alone)
    assert shown == [[index, index, task_of(index)] for index in range(18)]
    # The job is the same one for either way of running it.
    assert "18 items labelled" in ommat("label", dataset, *flags, "--out", tmp_path / "spread").stdout


@pytest.mark.extras
def test_ragged_columns_become_json_text_of_one_type_in_every_block(tmp_path):
    pytest.importorskip("ray")
    from ommat._ray_frames import FrameSource

    write_dataset(tmp_path, Spec((4,), cameras=[]))
    events = [[], [], [{"role": "user", "content": "é"}], [{"role": "user", "content": None}] * 2]
    blobs = [b"a\0", b"", b"bcd", b"\0"]
    [file] = (tmp_path / "data").rglob("*.parquet")
    table = pq.read_table(file).append_column("language_events", pa.array(events))
    pq.write_table(table.append_column("blob", pa.array(blobs)), file)
    rows = pa.concat_tables(block for task in FrameSource(tmp_path, {}).get_read_tasks(2) for block in task())
    assert [json.loads(text) for text in rows["language_events"].to_pylist()] == events
    assert rows["blob"].to_pylist() == blobs


@pytest.mark.extras
def test_the_workers_narrow_the_boundaries_between_spans(cluster, ommat, tmp_path):
    dataset = write_dataset(tmp_path / "dataset", Spec(lengths=(20, 9), fps=2))
    with MockUpstream(owned_by="ommat") as mock:
        mock.script = lambda call: say(call, "b" if (number_of(call) or 0) >= 11 else "a")
        flags = ["--every", "4s", "--prompt", "Which?", "--choices", "a,b", "--upstream", mock.url]
        for _ in range(2):
            ommat("label", dataset, *flags, "--out", tmp_path / "out", "--ray", cluster.address, env=cluster.variables)
        assert sorted(map(number_of, mock.calls)) == [0, 8, 10, 12, 16, 20, 28]
    spans = pq.read_table(tmp_path / "out/spans.parquet").to_pydict()
    assert (spans["answer"], spans["start"]) == (["a", "b", "b"], [0, 6, 0])


@pytest.mark.extras
def test_a_dataset_is_embedded_as_on_one_machine(cluster, ommat, tiny_model, tmp_path):
    command = ["embed", write_dataset(tmp_path / "dataset", Spec(lengths=(5, 3, 6))), "--model", tiny_model("siglip")]
    ommat(*command, "--out", tmp_path / "alone")
    said = ommat(*command, "--out", tmp_path / "spread", "--ray", cluster.address, env=cluster.variables).stdout
    assert "14 items embedded" in said
    alone, spread = (pq.read_table(tmp_path / name / "embeddings.parquet") for name in ("alone", "spread"))
    assert spread.equals(alone)


@pytest.mark.extras
def test_a_workers_error_names_options_as_its_driver_does(cluster, ommat, tiny_model, tmp_path):
    dataset = write_dataset(tmp_path / "dataset", Spec(lengths=(1,)))
    flags = ["--prompt", "What?", "--model", tiny_model("vision"), "--media-memory", "4MiB", "--ray", cluster.address]
    said = ommat("label", dataset, *flags, "--out", tmp_path / "command", env=cluster.variables, code=1).stderr
    assert "and --retry-failed." in said and "or raise --media-memory" in said
    script = """if True:
        import json, sys, ommat, pyarrow.parquet as pq
        address, dataset, model, out = sys.argv[1:]
        labels = ommat.ray.label(dataset, prompt="What?", model=model, media_memory="4MiB", out=out, address=address)
        print(json.dumps(pq.read_table(labels.path)["error"][0].as_py()))
    """
    error = run_driver(cluster, script, dataset, tiny_model("vision"), tmp_path / "python")
    assert error.endswith("or raise media_memory")


@pytest.mark.extras
def test_a_job_in_s3_outlives_an_actor_a_node_and_its_driver(cluster, s3_server, ommat, build, tmp_path):  # noqa: F811
    count = 90
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "a.png").write_bytes(png(1))
    (tmp_path / "source" / "rows.csv").write_text("image,n\n" + "".join(f"a.png,{n}\n" for n in range(count)))
    source, out = s3_server.upload(tmp_path / "source") + "/rows.csv", s3_server.new_folder()
    asked, permits = Counter(), threading.Semaphore(0)

    def script(call):
        question = call.body["messages"][-1]["content"][-1]["text"]
        asked[question] += 1
        permits.acquire()
        call.stream(*frames(answer(f"about {question}")))

    def let_through(more):
        before = asked.total()
        permits.release(more)
        wait_for(lambda: asked.total() >= before + more - 4, "more items to be asked")  # the dead waste a few

    with MockUpstream() as upstream:
        upstream.script = script
        flags = ["label", source, "--prompt", "row {n}", "--upstream", f"{upstream.url}/v1", "--in-flight", "1"]
        on_ray = [*flags, "--ray", cluster.address, "--out", out]
        with subprocess.Popen([build / "ommat", *on_ray], env=os.environ | cluster.variables) as driver:
            try:
                wait_for(lambda: asked.total() == 2, "both workers")
                let_through(10)
                (first,) = cluster.workers(0)
                os.kill(first, signal.SIGKILL)
                wait_for(lambda: cluster.workers(0) not in ([], [first]), "another actor")
                let_through(10)
                cluster.kill_node(1)
                let_through(40)
                time.sleep(3)  # a worker saves every two seconds
                assert driver.poll() is None
            finally:
                driver.kill()
        wait_for(lambda: not cluster.workers(0), "the workers to end with their driver")
        before = asked.copy()
        permits.release(10 * count)

        refusal = ommat(*on_ray, "--system", "Be brief.", env=cluster.variables, code=2).stderr
        assert "--system was not given and is now 'Be brief.'" in refusal
        assert f"{count} items labelled" in ommat(*on_ray, "--workers", 1, env=cluster.variables).stdout
        assert (asked - before).total() <= count - 30
        ommat(*flags, "--out", tmp_path / "alone", env=cluster.variables)

    spread = pq.read_table(io.BytesIO(s3_server.get(f"{out}/labels.parquet")))
    assert spread["answer"].to_pylist() == [f"about row {n}" for n in range(count)]
    assert spread.equals(pq.read_table(tmp_path / "alone" / "labels.parquet"))
    assert s3_server.get(f"{out}/report.html")


def test_a_missing_python_is_named(ommat, tmp_path):
    flags = ["label", tmp_path, "--prompt", "What?", "--out", tmp_path.parent / "out", "--ray", "auto"]
    assert "OMMAT_PYTHON" in ommat(*flags, env={"OMMAT_PYTHON": str(tmp_path / "absent")}, code=2).stderr
