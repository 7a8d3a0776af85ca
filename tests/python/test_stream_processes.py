"""Forks, signals, the order of imports, and what a process holds."""

import json
import multiprocessing
import signal
import threading

import pytest
from dataset_reading import assert_true_to_index
from file_servers import RangeServer
from frame_streams import SMALL, indices, planned, run_script
from ommat import FrameStream
from robot_datasets import Camera, Spec, write_dataset

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_child_that_is_forked_from_a_running_stream_goes_on_and_so_does_its_parent(small, is_remote):
    def finish(seen):
        items = list(loop)
        assert [seen + indices(items)] == planned(pool_size=2)
        assert_true_to_index([*items, frames.read(70)], SMALL)

    with RangeServer(small) as server:
        frames = FrameStream(server.url if is_remote else small, pool_size=2, threads=3, decode_memory="200KiB")
        frames.read(3)
        loop, seen, children = iter(frames), [], []
        for _ in range(6):
            seen += indices(loop, 13)
            children.append(multiprocessing.get_context("fork").Process(target=finish, args=[seen], daemon=True))
            children[-1].start()
        finish(seen)
        for child in children:
            child.join(120)
        assert [child.exitcode for child in children] == [0] * 6


@pytest.mark.extras
@pytest.mark.parametrize("order", ["ommat, pyarrow.parquet, torch", "torch, pyarrow.parquet, ommat"])
def test_ommat_may_be_imported_before_or_after_torch_and_pyarrow(small, order):
    script = f"""
        import sys, {order}
        rows = pyarrow.parquet.read_table(sys.argv[1] + "/data/chunk-000/file-000.parquet").num_rows
        loader = torch.utils.data.DataLoader(ommat.torch.FrameDataset(sys.argv[1]), batch_size=8, num_workers=2)
        print(rows, sum(int(batch["index"].sum()) for batch in loader))
    """
    assert run_script(script, small) == "39 5050\n"


def test_the_stream_needs_no_torch_and_may_be_left_running_at_exit(small):
    script = """
        import sys, threading, ommat
        def read_for_ever(frames):
            while True:
                for _ in frames:
                    started.set()
        started, loop = threading.Event(), iter(ommat.FrameStream(sys.argv[1]))
        threading.Thread(target=read_for_ever, args=[ommat.FrameStream(sys.argv[1])], daemon=True).start()
        next(loop), started.wait()
        print({"torch", "pyarrow", "PIL"} & sys.modules.keys())
    """
    assert run_script(script, small) == "set()\n"


@pytest.mark.parametrize("action", ["ommat.FrameStream(sys.argv[1])", "next(loop)", "frames.read(9)"])
def test_a_daemon_thread_that_waits_for_the_network_is_ended_at_exit(small, action):
    script = f"""
        import atexit, sys, threading, urllib.request
        atexit.register(lambda: thread.join())  # runs last, and would wait for ever
        import ommat
        def wait():
            try:
                {action}
            except SystemExit:
                print("ended")
        frames = ommat.FrameStream(sys.argv[1])
        loop = iter(frames)
        urllib.request.urlopen(sys.argv[1] + "/stall")
        thread = threading.Thread(target=wait, daemon=True)
        thread.start()
        urllib.request.urlopen(sys.argv[1] + "/stalled")
    """

    def stall(exchange):
        if exchange.seen.path == "/stall":
            stalls.set()
            return exchange.reply(200)
        if exchange.seen.path == "/stalled":
            return stalled.wait() and exchange.reply(200)
        if stalls.is_set():
            stalled.set()
            ended.wait()
        return False

    stalls, stalled, ended = threading.Event(), threading.Event(), threading.Event()
    with RangeServer(small) as server:
        server.intercept = stall
        try:
            assert run_script(script, server.url) == "ended\n"
        finally:
            ended.set()


@pytest.mark.parametrize("action", ["open", "next", "read"])
def test_a_wait_for_the_network_frees_the_gil_and_ends_with_ctrl_c(small, action):
    def stall(_):
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        ended.wait()
        return False

    first, ended = threading.Lock(), threading.Event()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with RangeServer(small) as server:
        frames = FrameStream(server.url)
        loop = iter(frames)
        server.intercept = stall
        actions = {"open": lambda: FrameStream(server.url), "next": lambda: next(loop), "read": lambda: frames.read(9)}
        with pytest.raises(KeyboardInterrupt):
            actions[action]()
        frames.close()
        ended.set()
        assert [indices(loop)] == planned()
        assert_true_to_index([frames.read(9)], SMALL)
    signal.signal(signal.SIGINT, handler)


def test_threads_may_share_one_loop(small):
    loop, parts = iter(FrameStream(small)), [[] for _ in range(3)]
    threads = [threading.Thread(target=part.extend, args=[loop]) for part in parts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(indices(sum(parts, []))) == sorted(planned()[0])


def test_memory_and_open_files_stay_flat_at_ten_times_the_episodes(tmp_path):
    script = """
        import json, os, sys, ommat
        count = lambda: len(os.listdir("/proc/self/fd"))
        frames = ommat.FrameStream(sys.argv[1], episodes=range(int(sys.argv[2])), pool_size=4, decode_memory="1MiB")
        before = count()
        files = max(count() for _ in frames)
        memory = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        print(json.dumps([memory, files, count() - before]))
    """
    folder = write_dataset(tmp_path, Spec([4] * 600, "v2.1", cameras=[Camera(size=(48, 32))], repeat=True))
    few, many = (json.loads(run_script(script, folder, episodes)) for episodes in (60, 600))
    assert many[0] <= few[0] + 4096  # KiB
    assert many[1] <= few[1] + 8
    assert many[2] == few[2] == 0
