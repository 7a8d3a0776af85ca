"""The video readers against PyAV."""

import itertools
import random
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from videos import read_video, scene, write_sound, write_video

from .video_tool import assert_near, remux

OPEN_GOPS = {"options": {"x264-params": "scenecut=0:b-adapt=0:open-gop=1:bframes=3"}, "gop_size": 8}
KINDS = {
    "h264.mp4": {},
    "h264-index-first.mp4": {"muxer": {"movflags": "faststart"}},
    "h264-fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "h264-dash.mp4": {"muxer": {"movflags": "dash+global_sidx"}},
    "h264-open-gops.mp4": OPEN_GOPS,
    "h264-10-bit.mov": {"pix_fmt": "yuv420p10le"},
    "h264-444-odd.mkv": {"pix_fmt": "yuv444p", "size": (97, 63)},
    "h264-narrow.mp4": {"size": (70, 50)},
    "h264-variable.mkv": {"times": [index * index * 7 + index * 20 for index in range(30)]},
    "hevc.mp4": {"codec": "libx265"},
    "hevc-10-bit.mkv": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "vp9-live.webm": {"codec": "libvpx-vp9", "muxer": {"live": "1"}},
    "vp8.webm": {"codec": "libvpx"},
    "av1.mp4": {"codec": "libsvtav1", "gop_size": 2},
    "av1.webm": {"codec": "libsvtav1"},
    "mpeg4.mp4": {"codec": "mpeg4", "max_b_frames": 2},
    "mpeg4-wide.mkv": {"codec": "mpeg4", "size": (640, 32)},
    "mjpeg.mov": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "prores.mov": {"codec": "prores_ks", "pix_fmt": "yuv422p10le"},
    "prores-without-headers.mkv": {"codec": "prores_ks", "pix_fmt": "yuv422p10le"},
    "ffv1.mkv": {"codec": "ffv1"},
    "h263.3gp": {"codec": "h263", "size": (128, 96)},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "divx3.avi": {"codec": "msmpeg4"},
    "huffyuv.avi": {"codec": "huffyuv", "pix_fmt": "yuv422p"},
    "raw.avi": {"codec": "rawvideo", "pix_fmt": "bgr24"},
    "raw.y4m": {"codec": "rawvideo"},
    "h264.ts": {},
    "h264-open-gops.m2ts": OPEN_GOPS,
    "hevc.ts": {"codec": "libx265"},
    "mpeg2.ts": {"codec": "mpeg2video", "max_b_frames": 2, "fps": 25},
    "mpeg2.mxf": {"codec": "mpeg2video", "max_b_frames": 2, "fps": 25},
    "h264.flv": {},
    "sorenson.flv": {"codec": "flv"},
    "wmv2.wmv": {"codec": "wmv2"},
    "vp8.ogv": {"codec": "libvpx"},
}


def looped(source, target, turns):
    def repeat(packets):
        step = packets[0].duration
        for turn, (index, old) in itertools.product(range(turns), enumerate(packets)):
            new = av.Packet(bytes(old))
            new.time_base, new.is_keyframe, new.duration = old.time_base, old.is_keyframe, step
            start = turn * len(packets) * step
            new.pts, new.dts = start + old.pts, start + (index - 2) * step
            yield new

    return remux(source, target, repeat)


@pytest.fixture
def plain(tmp_path):
    return write_video(tmp_path / "plain.mp4", muxer={"movflags": "faststart"})


@pytest.mark.parametrize("name", KINDS)
def test_times_and_pixels_in_any_order_of_calls(tool, tmp_path, name):
    path = write_video(tmp_path / name, **KINDS[name])
    pixels, times = read_video(path)
    rows = [line.split() for line in tool.run("index", path).splitlines()[1:]]
    assert [float(row[0]) for row in rows] == pytest.approx(times)
    assert [int(row[2]) for row in rows] == list(range(30))

    draw = random.Random(name)
    calls = [range(30), *([frame] for frame in reversed(range(30))), *([frame] for frame in range(30))]
    calls += [sorted(draw.choices(range(30), k=draw.randint(1, 6))) for _ in range(20)]
    wanted = pixels[list(itertools.chain(*calls))]
    assert_near(tool.decode(path, *calls)[0], wanted)
    assert_near(tool.decode(path, *calls, form="planar", reading="ahead")[0], wanted)
    if name not in ("h264-variable.mkv", "h263.3gp"):  # which a player shows at other times, or wider
        assert_near(tool.clip(path, [0, 7, 7, 29])[0], pixels[[0, 7, 7, 29]])


def test_real_recordings(tool, samples):
    for folder in ["lerobot-v20-gr1-picknplace", "lerobot-v21-franka-sim", "lerobot-v30-droid"]:
        path = min((samples / folder).rglob("*.mp4"))
        with av.open(str(path)) as container:
            frames = list(itertools.islice(container.decode(video=0), 0, 300, 37))
        wanted = np.stack([frame.to_ndarray(format="rgb24") for frame in frames])
        assert_near(tool.decode(path, range(0, 300, 37), form="planar")[0], wanted)


def test_only_needed_packets_are_decoded(tool, tmp_path, plain):
    pairs = write_video(tmp_path / "pairs.mp4", codec="libsvtav1", gop_size=2)
    assert tool.decode(pairs, [4, 11, 20, 21])[1] == 1 + 2 + 2
    assert tool.decode(plain, range(30))[1] == 30
    assert tool.decode(plain, [24])[1] == 1
    assert tool.decode(plain, *([frame] for frame in range(30)), reading="ahead")[1] == 30
    keyframes = [int(line.split()[1]) for line in tool.run("index", plain).splitlines()[1:]]
    assert keyframes == [frame // 12 * 12 for frame in range(30)]


def noise(count, size):
    generator = np.random.default_rng(0)
    return [generator.integers(0, 256, (size[1], size[0], 3), np.uint8) for _ in range(count)]


@pytest.mark.parametrize("flags", ["faststart", "0"])
def test_an_index_reads_only_the_header(tool, tmp_path, flags):
    options = {"preset": "ultrafast", "qp": "0"}
    path = write_video(tmp_path / "a.mp4", noise(100, (96, 64)), options=options, muxer={"movflags": flags})
    assert path.stat().st_size > 800_000
    assert int(tool.run("index", path).split()[0]) < 70_000


def test_an_hour_costs_only_the_gops_of_its_64_frames(tool, tmp_path):
    short = write_video(tmp_path / "short.mp4", 24, fps=8, options={"qp": "1"})
    path = looped(short, tmp_path / "hour.mp4", 1200)
    wanted = np.linspace(0, 28_799, 64, dtype=int)
    frames, facts, read = tool.clip(path, wanted)
    assert facts == [28_800, 8, 3600]
    assert_near(frames, read_video(short)[0][wanted % 24])
    assert read < path.stat().st_size / 10
    assert tool.decode(path, wanted)[1] <= 64 * 12


def test_a_long_matroska_file_is_not_read_through(tool, tmp_path):
    size = (128, 96)
    settings = {"size": size, "options": {"qp": "1", "x264-params": "scenecut=0:b-adapt=0:cabac=0"}}
    short = write_video(tmp_path / "short.mkv", noise(24, size), fps=25, **settings)
    pixels = read_video(short)[0]

    path = looped(short, tmp_path / "long.mkv", 60)
    assert path.stat().st_size > 17 << 20
    wanted = np.array([0, 5, 6, 707, 707, 1439])
    frames, facts, read = tool.clip(path, wanted)
    assert facts == [1440, 25, 57.6]
    assert_near(frames, pixels[wanted % 24])
    assert read < path.stat().st_size / 3
    frames, facts, _ = tool.clip(path, [0, 49], start=10, end=12)
    assert facts == [50, 25, 2]
    assert_near(frames, pixels[[250 % 24, 299 % 24]])


def test_an_edit_list_hides_frames(tool, tmp_path, plain):
    def start_early(packets):
        for packet in packets:
            packet.pts, packet.dts = (
                ticks - int(Fraction(1, 2) / packet.time_base) for ticks in (packet.pts, packet.dts)
            )
            yield packet

    path = remux(plain, tmp_path / "edited.mp4", start_early)
    frames, facts, _ = tool.clip(path, range(25))
    assert facts == [25, 10, 2.5]
    assert_near(frames, read_video(plain)[0][5:])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_start_and_end_choose_the_clip(tool, tmp_path, name):
    path = write_video(tmp_path / name, fps=30)
    for drift in (-0.0002, 0, 0.0002):
        frames, facts, _ = tool.clip(path, [0, 9], start=10 / 30 + drift, end=20 / 30 + drift)
        assert facts == [10, 30, 10 / 30]
        assert_near(frames, read_video(path)[0][[10, 19]])
    assert tool.clip(path, [0], end=99)[1] == [30, 30, 1]
    assert "lasts 1.000 s" in tool.refusal(path, start=5)
    assert "ends after its start" in tool.refusal(path, start=0.5, end=0.5)
    assert "no frame 30" in tool.refusal(path, [30])


@pytest.mark.parametrize(
    ("a", "b", "c", "d"), [m for x in (1, -1) for y in (1, -1) for m in [(x, 0, 0, y), (0, x, y, 0)]]
)
def test_the_display_matrix_is_applied(tool, plain, a, b, c, d):
    pixels = read_video(plain)[0][:1]
    grey = tool.decode(plain, [0], form="grey")[0]
    data = bytearray(plain.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    plain.write_bytes(data)

    def shown(stored):  # the standard's rule: (x, y) goes to (ax + cy, bx + dy)
        y, x = np.mgrid[:64, :96]
        across, down = a * x + c * y, b * x + d * y
        turned = np.zeros((1, np.ptp(down) + 1, np.ptp(across) + 1, *stored.shape[3:]), stored.dtype)
        turned[0, down - down.min(), across - across.min()] = stored[0]
        return turned

    assert_near(tool.clip(plain, [0])[0], shown(pixels))
    assert_near(tool.decode(plain, [0], form="planar")[0], shown(pixels))
    assert_near(tool.decode(plain, [0], form="grey")[0], shown(grey), 0)


@pytest.mark.parametrize(("matrix", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593)])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_colour_range_and_matrix(tool, tmp_path, name, matrix, red, blue, full):
    planes = np.concatenate([np.full((64, 96), 90), np.full((16, 96), 100), np.full((16, 96), 170)]).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
    frame.colorspace, frame.color_range = matrix, 1 + full
    codec, options = ("libx264", {"qp": "0"}) if name == "a.mp4" else ("libvpx-vp9", {"lossless": "1"})
    path = write_video(tmp_path / name, [frame], codec, options=options, colorspace=matrix, color_range=1 + full)
    y, u, v = (90, -28, 42) if full else ((90 - 16) * 255 / 219, -28 * 255 / 224, 42 * 255 / 224)
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    wanted = np.broadcast_to([r, (y - red * r - blue * b) / (1 - red - blue), b], (1, 64, 96, 3))
    assert_near(tool.clip(path, [0])[0], wanted, 3)
    assert_near(tool.decode(path, [0], form="planar")[0], wanted, 3)


@pytest.mark.parametrize("size", [(48, 32), (37, 21), (128, 100)])
def test_resizing(tool, plain, size):
    wanted = np.asarray(Image.fromarray(read_video(plain)[0][3]).resize(size, Image.BILINEAR))
    interleaved, planar = (tool.decode(plain, [3], form=form, size=size)[0] for form in ("interleaved", "planar"))
    assert np.abs(interleaved[0].astype(int) - wanted).mean() < 4
    assert_near(planar, interleaved, 0)


def test_depth_video_keeps_its_samples(tool, tmp_path):
    depths = np.random.default_rng(0).integers(0, 4096, (3, 64, 96), np.uint16)
    frames = [av.VideoFrame.from_ndarray(depth, format="gray12le") for depth in depths]
    options = {"x265-params": "log-level=none:lossless=1:pools=none"}
    path = write_video(tmp_path / "depth.mp4", frames, "libx265", pix_fmt="gray12le", options=options)
    assert_near(tool.decode(path, range(3), form="grey")[0], depths, 0)
    assert_near(tool.decode(path, [1], form="grey", size=(48, 32))[0], depths[1:2, 1::2, 1::2], 0)


@pytest.mark.parametrize("name", ["h264.mp4", "h264-index-first.mp4", "vp9.webm"])
def test_a_truncated_file_is_refused(tool, tmp_path, name):
    path = write_video(tmp_path / name, **KINDS[name])
    data = path.read_bytes()
    for length in (20, len(data) // 3, len(data) * 2 // 3):
        path.write_bytes(data[:length])
        message = tool.refusal(path)
        assert "truncated" in message or "cut short" in message


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mp4", "av1.mp4", "vp9.webm", "mpeg4.mp4"])
def test_a_damaged_frame_is_an_error_and_spares_other_gops(tool, tmp_path, name):
    path = write_video(tmp_path / name, **KINDS[name])
    pixels = read_video(path)[0]
    with av.open(str(path)) as container:
        first = bytes(next(container.demux(video=0)))
    path.write_bytes(path.read_bytes().replace(first, bytes(len(first))))
    assert "is damaged" in tool.decode(path, [1], code=2)
    assert_near(tool.decode(path, [29])[0], pixels[29:])


@pytest.mark.parametrize("codec", ["libx264", "libx265", "libsvtav1", "libvpx-vp9"])
@pytest.mark.parametrize("size", [(96, 80), (320, 240)])
def test_frames_larger_than_declared_need_a_look_at_the_keyframes(tool, tmp_path, codec, size):
    path = write_video(tmp_path / "a.mp4", 6, codec, size=size)
    declared = struct.pack(">HHI", *size, 72 << 16)
    path.write_bytes(path.read_bytes().replace(declared, struct.pack(">HHI", 64, 64, 72 << 16)))
    message = tool.decode(path, [0], code=2)
    assert "larger than the 64x64" in message or "declares smaller frames" in message
    assert tool.clip(path, [0])[0].shape[1] == size[1]


def test_limits_and_unsupported_codecs(tool, tmp_path, plain):
    declared = struct.pack(">HHI", 96, 64, 72 << 16)
    plain.write_bytes(plain.read_bytes().replace(declared, struct.pack(">HHI", 9000, 9000, 72 << 16)))
    assert "9000x9000 are over the limit" in tool.refusal(plain)
    assert "'qtrle' is not supported" in tool.refusal(write_video(tmp_path / "a.mov", 2, "qtrle", pix_fmt="rgb24"))
    assert "sound and no video" in tool.refusal(write_sound(tmp_path / "a.m4a", "aac"))


def test_a_playlist_opens_nothing(tool, tmp_path, plain):
    for text in [f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{plain}\n", f"ffconcat version 1.0\nfile {plain}\n"]:
        (tmp_path / "list").write_text(text)
        assert "playlist" in tool.refusal(tmp_path / "list")
        (tmp_path / "list").write_bytes(b"ID3\3\0\0\0\0\0\0" + text.encode())  # past our own check, to FFmpeg's
        assert "damaged" in tool.decode(tmp_path / "list", [0], code=2)


def test_stops_deadlines_and_a_sources_errors_come_out_intact(tool, tmp_path):
    path = write_video(tmp_path / "a.mp4", noise(2, (256, 192)), size=(256, 192), options={"qp": "0"})
    lines = tool.run("guards", path).decode().splitlines()
    late = "0 file: reading it takes longer than is allowed; use a shorter or smaller file, or fewer frames"
    assert lines == ["4 interrupted"] * 2 + [late] * 2 + ["2 the source broke"] * 2


def test_kinds_are_told_by_content(tool, tmp_path, plain):
    Image.fromarray(scene(0)).save(tmp_path / "picture", "PNG")
    wanted = {tmp_path / "picture": "picture\tPicture", plain: "video\tVideo"}
    sounds = {"wav": "pcm_s16le", "mp3": "mp3", "flac": "flac", "ogg": "libopus", "mp4": "aac", "webm": "libopus"}
    for container, codec in (sounds | {"adts": "aac"}).items():
        wanted[write_sound(tmp_path / container, codec, container)] = "audio\tAudio"
    others = {
        b"\0" * 128 + b"DICM": "dicom\tPicture",
        b"%PDF-1.7\n": "pdf\tPicture",
        b"": "unknown\tfile: the file is empty; give",
        b"words": "unknown\tfile: this is text; give",
        "words".encode("utf-16"): "unknown\t",
        plain.read_bytes()[:40]: "video\tVideo",
    }
    for index, (data, kind) in enumerate(others.items()):
        (tmp_path / str(index)).write_bytes(data)
        wanted[tmp_path / str(index)] = kind
    for line, kind in zip(tool.run("kind", *wanted).decode().splitlines(), wanted.values(), strict=True):
        assert line.startswith(kind)
