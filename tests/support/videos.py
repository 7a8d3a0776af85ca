"""Writes and reads videos with PyAV, which is also the oracle for their pixels."""

from fractions import Fraction

import av
import numpy as np
from encoder_faults import priority_kept, short_clip_options

QUICK = {
    "libx264": {"preset": "veryfast", "x264-params": "scenecut=0:b-adapt=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:frame-threads=1"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "libsvtav1": {"preset": "12", "svtav1-params": "lp=1"},
}


def scene(index, width=96, height=64):
    """No two frames are alike, and no turn or mirror leaves one unchanged."""
    y, x = np.mgrid[:height, :width]
    frame = np.stack([x * 255 // width, y * 255 // height, np.full_like(x, index * 23 % 256)], -1).astype(np.uint8)
    left = index * 3 % (width - 12)
    frame[4:16, left : left + 12] = (255, 255, 0)
    return frame


def numbered(value, width=96, height=64):
    """Twelve bits in a grid of 3 rows and 4 columns."""
    cells = np.where(value >> np.arange(12) & 1, 225, 30).astype(np.uint8).reshape(3, 4)
    return np.dstack([cells[np.arange(height) * 3 // height][:, np.arange(width) * 4 // width]] * 3)


def number_in(pixels):
    height, width = pixels.shape[:2]
    middles = pixels[height // 6 :: height // 3, width // 8 :: width // 4, 1][:3, :4]
    return int((middles.ravel() > 127) @ (1 << np.arange(12)))


def write_video(path, frames=30, codec="libx264", *, fps=10, size=(96, 64), times=None, muxer=None, **settings):
    """`frames` is a count or RGB arrays, and `times` are in milliseconds. The settings are the stream's attributes."""
    frames = [scene(index, *size) for index in range(frames)] if isinstance(frames, int) else list(frames)
    with priority_kept(), av.open(str(path), "w", options=muxer or {}) as container:
        options = QUICK.get(codec, {}) | settings.pop("options", {}) | short_clip_options(codec, len(frames))
        stream = container.add_stream(codec, rate=fps, options=options)
        stream.codec_context.width, stream.codec_context.height = size
        clock = Fraction(1, 1000) if times else 1 / Fraction(fps)
        for name, value in ({"pix_fmt": "yuv420p", "gop_size": 12, "thread_count": 1} | settings).items():
            setattr(stream.codec_context, name, value)
        stream.codec_context.time_base = clock
        for index, pixels in enumerate(frames):
            frame = pixels if isinstance(pixels, av.VideoFrame) else av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = times[index] if times else index, clock
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_video(path, form="rgb24"):
    """Every frame's pixels, and its time."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return np.stack([frame.to_ndarray(format=form) for frame in frames]), [frame.time for frame in frames]


def write_sound(path, codec, container=None):
    with av.open(str(path), "w", format=container) as file:
        stream = file.add_stream(codec, rate=48000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 9600), np.int16), format="s16", layout="mono")
        frame.sample_rate = 48000
        file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
