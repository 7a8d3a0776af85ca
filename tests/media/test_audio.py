import os
import struct
import subprocess
import wave

import pytest
from recordings import KINDS, recording, wav

from .pictures import patched, picture, saved


@pytest.fixture
def probe(build, tmp_path):
    """Gives the media type, seconds, rate, channels and bytes read, or else the error."""

    def run(data, size=None):
        path = tmp_path / "nameless"
        path.write_bytes(data)
        os.truncate(path, size or len(data))
        done = subprocess.run([build / "audio_tool", path], capture_output=True, text=True, check=True)
        assert done.stderr == ""
        media_type, *numbers = done.stdout.split()
        return (media_type, *map(float, numbers)) if media_type.startswith("audio/") else done.stdout

    return run


@pytest.mark.parametrize(
    ("kind", "streamed"),
    [*((kind, False) for kind in KINDS), *((kind, True) for kind in ("wav", "mp3", "flac", "webm"))],
)
def test_each_format_gives_its_length_rate_and_channels(probe, kind, streamed):
    media_type, seconds, rate, channels, _ = probe(recording(kind, 1.5, streamed=streamed))
    assert (media_type, rate, channels) == (KINDS[kind][2], 48_000, 2)
    padding = 0 if kind.startswith(("wav", "flac")) else 0.06  # a lossy codec adds up to two frames
    assert 1.5 <= seconds <= 1.5 + padding


def test_a_long_recording_is_not_read(probe):
    size = 3 * 2**30
    data = patched(wav(1), b"data", 4, struct.pack("<I", size - 44))
    _, seconds, rate, channels, read = probe(data, size)
    assert (seconds, rate, channels) == ((size - 44) / 32_000, 16_000, 1)
    assert read < 2**20


def test_a_long_recording_with_no_length_is_judged_from_its_start(probe):
    size = 3 * 2**30
    _, seconds, _, _, read = probe(patched(wav(1), b"data", 4, b"\xff" * 4), size)
    assert seconds == pytest.approx(size / 32_000)
    assert read < 40 * 2**20


@pytest.mark.parametrize("data", [b"", wav(0), wav(100)[:30], b"fLaC", b"ID3" + bytes(99), b"words"], ids=range(6))
def test_what_holds_no_sound_is_refused(probe, data):
    error = probe(data)
    assert error.startswith("sound: ") and "; " in error


def test_a_picture_is_refused(probe):
    assert "give a WAV, MP3, FLAC, Ogg or M4A recording" in probe(saved(picture(), "PNG"))


def test_real_speech(probe, samples):
    paths = sorted((samples / "speech").glob("*.wav"))
    assert paths
    for path in paths:
        with wave.open(str(path)) as file:
            assert probe(path.read_bytes())[:4] == ("audio/wav", file.getnframes() / 16_000, 16_000, 1)
