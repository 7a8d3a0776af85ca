"""Makes sound files."""

import io
import wave

import av
import numpy as np

# The container, the codec and the media type.
KINDS = {
    "wav": ("wav", "pcm_s16le", "audio/wav"),
    "wav-float": ("wav", "pcm_f32le", "audio/wav"),
    "mp3": ("mp3", "libmp3lame", "audio/mpeg"),
    "flac": ("flac", "flac", "audio/flac"),
    "opus": ("ogg", "libopus", "audio/ogg"),
    "m4a": ("ipod", "aac", "audio/mp4"),
    "aac": ("adts", "aac", "audio/aac"),
    "webm": ("webm", "libopus", "audio/webm"),
}


class Pipe:
    """An output in which a muxer cannot seek back to write the length."""

    def __init__(self, out):
        self.write = out.write


def wav(samples, rate=16_000):
    out = io.BytesIO()
    with wave.open(out, "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(2 * samples))
    return out.getvalue()


def recording(kind, seconds, rate=48_000, layout="stereo", streamed=False):
    """Silence and then noise, so that a variable bit rate at the start says nothing of the rest."""
    container, codec, _ = KINDS[kind]
    count = round(seconds * rate) * (2 if layout == "stereo" else 1)
    samples = np.random.default_rng(count).integers(-9000, 9000, (1, count), dtype=np.int16)
    samples[:, : count // 2] = 0
    frame = av.AudioFrame.from_ndarray(samples, format="s16", layout=layout)
    frame.sample_rate, frame.pts = rate, 0
    out = io.BytesIO()
    with av.open(Pipe(out) if streamed else out, "w", format=container) as file:
        options = {"flags": "+qscale", "global_quality": "236"} if kind == "mp3" else {}
        stream = file.add_stream(codec, rate=rate, layout=layout, options=options)
        file.mux(stream.encode(frame) + stream.encode())
    return out.getvalue()
