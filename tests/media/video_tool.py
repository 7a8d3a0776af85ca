"""Drives media_tool's readers of video."""

import subprocess

import av
import numpy as np


class Tool:
    def __init__(self, build):
        self.program = build / "media_tool"

    def run(self, *arguments, code=0):
        done = subprocess.run([self.program, *map(str, arguments)], capture_output=True, timeout=60)
        assert done.returncode == code and (code or not done.stderr), done.stderr
        return done.stderr.decode() if code else done.stdout

    def decode(self, path, *calls, form="interleaved", size=(0, 0), reading="exact", code=0):
        """The frames, and how many packets they took."""
        output = self.run("decode", path, form, *size, reading, *map(listed, calls), code=code)
        if code:
            return output
        line, pixels = output.split(b"\n", 1)
        width, height, packets = map(int, line.split())
        if form == "grey":
            return np.frombuffer(pixels, np.uint16).reshape(-1, height, width), packets
        values = np.frombuffer(pixels, np.uint8)
        if form == "planar":
            return values.reshape(-1, 3, height, width).transpose(0, 2, 3, 1), packets
        return values.reshape(-1, height, width, 3), packets

    def clip(self, path, frames, start="", end=""):
        """The frames; the clip's count, rate and length; and the bytes that were read."""
        line, rest = self.run("clip", path, start, end, listed(frames)).split(b"\n", 1)
        width, height, *facts, _ = map(float, line.split())
        return np.frombuffer(rest[:-20], np.uint8).reshape(-1, int(height), int(width), 3), facts, int(rest[-20:])

    def shown(self, path, code=0):
        """Every frame as a player shows it, each at its own size; their times; and the notices, or the error."""
        done = subprocess.run([self.program, "shown", path], capture_output=True, timeout=60)
        assert done.returncode == code and (code or not done.stderr), done.stderr
        rest, frames, times = done.stdout, [], []
        while rest[:1].isdigit():
            line, rest = rest.split(b"\n", 1)
            width, height, time = map(float, line.split())
            size = int(width * height) * 3
            frames.append(np.frombuffer(rest[:size], np.uint8).reshape(int(height), int(width), 3))
            times.append(time)
            rest = rest[size:]
        return frames, times, (rest + done.stderr).decode()

    def refusal(self, path, frames=(0,), start="", end=""):
        message = self.run("clip", path, start, end, listed(frames), code=2)
        assert message.startswith("file: ") and "; " in message
        return message


def listed(frames):
    return ",".join(map(str, frames))


def assert_near(ours, theirs, tolerance=2):
    assert ours.shape == theirs.shape
    assert np.abs(ours.astype(int) - theirs).max() <= tolerance


def remux(source, target, change):
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in change([packet for packet in old.demux(video=0) if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return target
