import io
import json
import math
import os
import random
import re
import struct
import subprocess
import sys
import zlib
from fractions import Fraction

import av
import pydicom
import pytest
from openmed.multimodal.asset_manifest import AssetManifest
from openmed.multimodal.batch_memory import MemoryEstimationPolicy, plan_batch_memory
from PIL import Image
from recordings import wav

SECRET = "Jane-Roe"
POLICY = MemoryEstimationPolicy(3, 2, 16_000, 1, 4)
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in POLICY.to_dict().items()]
BUDGET = ["--budget=16MiB", "--overhead=1KiB"]


def oracle(*facts):
    assets = [AssetManifest(asset_id="a", sha256="0" * 64, byte_size=1, **fields) for fields in facts]
    return plan_batch_memory(assets, POLICY, budget_bytes=2**24, overhead_bytes=2**10).to_json() + "\n"


def raster(width, height, frames=1, media_type="image/png"):
    return {"media_type": media_type, "width": width, "height": height, "frames": frames}


def drawn(format, frames=1):
    first, *rest = (Image.new("RGB", (30, 20), (60 * index, 0, 0)) for index in range(frames))
    out = io.BytesIO()
    first.save(out, format, **({"save_all": True, "append_images": rest} if rest else {}))
    return out.getvalue()


def scan(width, height, frames):
    """A DICOM file up to the start of its pixels."""
    data = pydicom.Dataset()
    data.PatientName = SECRET
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    data.Columns, data.Rows, data.NumberOfFrames = width, height, frames
    data.SamplesPerPixel, data.PhotometricInterpretation = 1, "MONOCHROME2"
    data.BitsAllocated, data.BitsStored, data.HighBit, data.PixelRepresentation = 8, 8, 7, 0
    out = io.BytesIO()
    data.save_as(out, implicit_vr=True, little_endian=True, enforce_file_format=True)
    return out.getvalue() + struct.pack("<HHI", 0x7FE0, 0x10, width * height * frames)


def film():
    out = io.BytesIO()
    with av.open(out, "w", format="mp4") as file:
        stream = file.add_stream("libx264", rate=5, width=32, height=32)
        file.mux(stream.encode(av.VideoFrame(32, 32, "yuv420p")) + stream.encode())
    return out.getvalue()


@pytest.fixture
def plan_files(ommat, tmp_path):
    def run(*files, code=0):
        paths = [tmp_path / f"{SECRET}-{index}" for index in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            if isinstance(data, bytes):
                path.write_bytes(data)
            elif data == "folder":
                path.mkdir()
        done = ommat("plan", "memory", *paths, *BUDGET, *FLAGS, code=code)
        assert SECRET not in done.stdout + done.stderr and tmp_path.name not in done.stderr
        return done

    return run


def test_files_are_planned_from_their_headers(plan_files):
    pictures = {"JPEG": 1, "BMP": 1, "PNG": 2, "GIF": 3, "WEBP": 4, "TIFF": 2}
    done = plan_files(*(drawn(*entry) for entry in pictures.items()), scan(8, 6, 5) + bytes(240), wav(1600))
    assert done.stdout == oracle(
        *(raster(30, 20, frames) for frames in pictures.values()),
        raster(8, 6, 5, "application/dicom"),
        {"media_type": "audio/wav", "duration_seconds": 0.1},
    )


def test_a_pdf_and_a_video_reject_the_plan(plan_files):
    done = plan_files(drawn("PNG"), drawn("PDF"), film(), code=1)
    # OpenMed plans a video as it does DICOM JSON, but this release of it takes no video manifest.
    assert done.stdout == oracle(
        raster(30, 20), {"media_type": "application/pdf"}, {"media_type": "application/dicom+json"}
    )
    assert "asset 1: insufficient_metadata" in done.stderr and "plan its pages" in done.stderr


def test_a_picture_too_large_to_decode_is_still_weighed(plan_files):
    header = b"IHDR" + struct.pack(">IIBBBBB", 100_000, 90_000, 8, 2, 0, 0, 0)
    small = drawn("PNG")
    done = plan_files(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:], code=1)
    assert done.stdout == oracle(raster(100_000, 90_000))


def test_files_of_gigabytes_take_little_memory(build, tmp_path):
    size = 3 * 2**30
    heads = [scan(1024, 1024, 3072), wav(1)[:40] + struct.pack("<I", size), drawn("JPEG"), drawn("PDF"), film()]
    paths = [tmp_path / str(index) for index in range(len(heads))]
    for path, head in zip(paths, heads, strict=True):
        path.write_bytes(head)
        os.truncate(path, len(head) + size)
    # A child's peak starts at its parent's size, so a small parent stands between.
    watch = "import os, sys; print(os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"
    command = [sys.executable, "-c", watch, build / "ommat", "plan", "memory", *paths, *BUDGET, *FLAGS]
    plan, peak_kib = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    sound = 4 * math.ceil(Fraction(size / 2 / 16_000) * 16_000)  # the duration is a double, and is taken exactly
    assert [asset["estimated_bytes"] for asset in json.loads(plan)["assets"]] == [2 * size, sound, 1800, None, None]
    assert int(peak_kib) * 1024 < size / 4


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("absent", "no such file"),
        ("folder", "is a folder"),
        (b"", "empty"),
        (SECRET.encode(), "text"),
        (drawn("PNG")[:40], "truncated"),
        (drawn("PNG").replace(b"IHDR", b"Jane"), "damaged;"),
        (scan(8, 6, 5)[:400], "DICOM"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named_by_its_position(plan_files, data, words):
    done = plan_files(drawn("PNG"), data, code=2)
    assert done.stdout == "" and "asset 1: " in done.stderr and words in done.stderr


def test_real_scans(ommat, samples):
    paths = sorted((samples / "dicom").glob("*.dcm"))
    headers = [pydicom.dcmread(path, stop_before_pixels=True) for path in paths]
    facts = [raster(h.Columns, h.Rows, int(h.get("NumberOfFrames", 1)), "application/dicom") for h in headers]
    assert ommat("plan", "memory", *paths, *BUDGET, *FLAGS).stdout == oracle(*facts)


def test_capacity_shows_its_working(ommat):
    flags = "--daily-requests 1e6 --peak-factor 3 --tokens-per-request 900 --headroom 30% --tokens-per-second 2500"
    flags += " --bytes-per-request 2KiB --retention-days 30 --copies 3"
    assert ommat("plan", "capacity", *flags.split()).stdout.splitlines()[:9] == [
        "Peak: 35 requests/s",
        "  1000000 requests/day x 3 / 86400 s/day",
        "  = 34.722222 requests/s",
        "Machines: 17",
        "  34.722222 requests/s x 900 tokens/request x (100 + 30)% / 2500 tokens/s a machine",
        "  = 16.25 machines",
        "Storage: 171.7 GiB",
        "  1000000 requests/day x 2048 bytes/request x 30 days x 3 copies",
        "  = 184320000000 bytes",
    ]


def test_capacity_equals_exact_fractions(ommat):
    rng = random.Random(7)
    for _ in range(6):
        daily, size, copies = (rng.randint(1, 10**digits) for digits in (10, 5, 1))
        names = ["peak-factor", "tokens-per-request", "headroom", "tokens-per-second", "retention-days"]
        decimals = {name: f"{rng.randint(1, 99)}.{rng.randrange(10**16):016}" for name in names}
        flags = decimals | {"daily-requests": daily, "bytes-per-request": size, "copies": copies}
        done = ommat("plan", "capacity", "--json", *(f"--{name}={value}" for name, value in flags.items()))
        factor, tokens, headroom, rate, days = map(Fraction, decimals.values())
        peak = daily * factor / 86_400
        assert json.loads(done.stdout) == {
            "peak_rps": math.ceil(peak),
            "machines": math.ceil(peak * tokens * (100 + headroom) / 100 / rate),
            "storage_bytes": math.ceil(daily * size * days * copies),
        }


def test_a_figure_that_was_not_asked_for_is_null(ommat):
    done = ommat("plan", "capacity", "--daily-requests=86401", "--json")
    assert json.loads(done.stdout) == {"peak_rps": 2, "machines": None, "storage_bytes": None}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--peak-factor=2,5", "without commas"),
        ("--peak-factor=0.3", "a number from 1"),
        ("--tokens-per-request=9", "--tokens-per-second, or --measure"),
        ("--tokens-per-request=9 --tokens-per-second=0", "above 0"),
        ("--bytes-per-request=9", "--retention-days"),
        ("--threads=2", "--measure"),
    ],
)
def test_capacity_refuses_what_it_would_have_to_guess(ommat, flags, words):
    assert words in ommat("plan", "capacity", "--daily-requests=5", *flags.split(), code=2).stderr


@pytest.mark.parametrize(("model", "subject"), [("vision", "a 512x512 picture"), ("llama3", "text alone")])
def test_a_measured_rate_is_the_tokens_over_the_time(ommat, tiny_model, model, subject):
    flags = "--daily-requests=1e9 --json --measure --measure-seconds=0 --max-tokens=5 --threads=1 --detail=low"
    done = ommat("plan", "capacity", *flags.split(), "--model", tiny_model(model))
    assert f"on 1 thread, asked about {subject}: 4 requests" in done.stderr
    prompt, seconds = re.search(
        r"(\d+) prompt tokens, 0 of them cached, \+ 20 answer tokens\) / (\S+) s", done.stderr
    ).groups()
    figures = json.loads(done.stdout, parse_float=Fraction)
    tokens, rate = int(prompt) + 20, figures["tokens_per_second"]
    assert float(tokens / rate) == pytest.approx(float(seconds), rel=0.01, abs=0.001)
    assert figures["tokens_per_request"] == tokens / 4
    assert figures["machines"] == math.ceil(Fraction(10**9, 86_400) * figures["tokens_per_request"] / rate)
