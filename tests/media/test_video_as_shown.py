"""Videos whose times, order, shape or colour only their frames' own headers tell, and those that are damaged."""

import random
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from videos import number_in, numbered, read_video, scene, write_video

from .video_tool import assert_near, remux

B_FRAMES = {"max_b_frames": 2, "fps": 25}
WITHOUT_TIMES = {
    "h264.avi": {"fps": 25},
    "h264-open-gops.avi": {"fps": 25, "options": {"x264-params": "scenecut=0:b-adapt=0:open-gop=1"}},
    "xvid.avi": {"codec": "mpeg4", **B_FRAMES},
    "mpeg2.avi": {"codec": "mpeg2video", **B_FRAMES},
    "mpeg1.mpg": {"codec": "mpeg1video", **B_FRAMES},
    "mpeg2.vob": {"codec": "mpeg2video", **B_FRAMES},
    "bare.h264": {"fps": 25},
    "bare.hevc": {"codec": "libx265", "fps": 25},
}


def counting(path, numbers=range(40), size=(96, 64), **settings):
    return write_video(path, [numbered(number, *size) for number in numbers], size=size, **settings)


def ffmpeg(*arguments):
    subprocess.run([shutil.which("ffmpeg"), "-v", "error", *map(str, arguments)], check=True)
    return arguments[-1]


def numbers_in(frames):
    return [number_in(frame) for frame in frames]


def packets_of(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def assert_counts(tool, path, count=40, fps=25):
    frames, times, _ = tool.shown(path)
    assert numbers_in(frames) == list(range(count))
    assert times == pytest.approx(np.arange(count) / fps, abs=0.001)
    for frame in random.Random(0).sample(range(count), 2):
        assert numbers_in(tool.clip(path, [frame])[0]) == [frame]


@pytest.mark.parametrize("name", WITHOUT_TIMES)
def test_frames_without_presentation_times_come_in_order(tool, tmp_path, name):
    path = counting(tmp_path / name, **WITHOUT_TIMES[name])
    assert_counts(tool, path)
    backwards = range(39, -1, -1)
    assert numbers_in(tool.decode(path, *([frame] for frame in backwards))[0]) == list(backwards)


@pytest.mark.parametrize("name", ["h264.avi", "xvid.avi"])
def test_an_mp4_that_was_copied_from_avi(tool, tmp_path, name):
    source = counting(tmp_path / name, **WITHOUT_TIMES[name])
    assert_counts(tool, ffmpeg("-i", source, "-c", "copy", tmp_path / "copy.mp4"))


def rewritten_avi(source, target, payloads):
    def change(packets):
        for tick, data in enumerate(payloads):
            new = av.Packet(data)
            new.time_base, new.pts, new.dts = packets[0].time_base, tick, tick
            new.is_keyframe = b"\0\0\1\xb0" in data
            yield new

    return remux(source, target, change)


UNCODED = b"\0\0\1\xb6\x50\x4f"  # a P-VOP whose vop_coded is 0, at 25 ticks a second


def test_packed_b_frames_of_divx_and_xvid(tool, tmp_path):
    """HMDB51 has these: each reference frame's packet also holds the B-frame after it."""
    source = counting(tmp_path / "plain.avi", codec="mpeg4", **B_FRAMES)
    first, *rest = (
        data.replace(b"\0\0\1\xb2Lavc", b"\0\0\1\xb2DivX503b1393p\0\0\1\xb2") for data in packets_of(source)
    )
    packed = [first]
    for reference, early, late in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        packed += [reference + early, late, UNCODED]
    assert_counts(tool, rewritten_avi(source, tmp_path / "packed.avi", packed))


def test_an_uncoded_frame_keeps_the_last_on_screen(tool, tmp_path):
    source = counting(tmp_path / "plain.avi", range(6), codec="mpeg4", fps=25)
    packets = packets_of(source)
    frames, times, _ = tool.shown(rewritten_avi(source, tmp_path / "a.avi", [*packets[:3], UNCODED, *packets[3:]]))
    assert numbers_in(frames) == list(range(6))
    assert times == pytest.approx([0, 0.04, 0.08, 0.16, 0.2, 0.24])


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.vob", "mpeg2video")])
def test_joined_recordings_run_on(tool, tmp_path, name, codec):
    halves = [counting(tmp_path / name, part, codec=codec, fps=25).read_bytes() for part in (range(20), range(20, 40))]
    (tmp_path / name).write_bytes(b"".join(halves))
    frames, times, notices = tool.shown(tmp_path / name)
    assert numbers_in(frames) == list(range(40))
    assert times == pytest.approx(np.arange(40) / 25, abs=0.001)
    assert "clock jumps" in notices


def test_a_broadcast_that_starts_between_keyframes(tool, tmp_path):
    source = counting(tmp_path / "whole.ts", codec="mpeg2video", fps=25)
    frames, _, notices = tool.shown(remux(source, tmp_path / "late.ts", lambda packets: packets[5:]))
    assert numbers_in(frames) == list(range(12, 40))
    assert "before a video's first keyframe" in notices


def test_a_matroska_file_trimmed_in_an_open_gop(tool, tmp_path):
    options = {"x265-params": "log-level=none:pools=none:keyint=12:min-keyint=12:open-gop=1:bframes=4:b-adapt=0"}
    source = counting(tmp_path / "a.mp4", codec="libx265", options=options)
    path = ffmpeg("-ss", 1.5, "-i", source, "-t", 2, "-c", "copy", tmp_path / "trimmed.mkv")
    wanted = numbers_in(read_video(path)[0])
    assert wanted[:3] == [12, 13, 14]
    assert numbers_in(tool.shown(path)[0]) == wanted


@pytest.mark.parametrize("count", [1, 2])
def test_decode_times_far_before_the_start_as_x265_gives_short_clips(tool, tmp_path, count):
    def decoded_early(packets):
        for packet in packets:
            assert packet.dts == packet.pts
            packet.dts -= 5000 * packet.duration
        return packets

    source = counting(tmp_path / "a.mp4", range(5, 5 + count), codec="libx265")
    path = remux(source, tmp_path / "early.mp4", decoded_early)
    with av.open(str(path)) as container:
        assert next(container.demux(video=0)).dts < 0
    frames, times, _ = tool.shown(path)
    assert numbers_in(frames) == [5, 6][:count]
    assert times == pytest.approx([0, 0.1][:count])


def test_a_palette_and_dv(tool, tmp_path):
    source = counting(tmp_path / "a.mp4", range(3))
    for name, options in {"a.avi": "-c:v rawvideo -pix_fmt pal8", "a.dv": "-target pal-dv -frames:v 3 -r 25"}.items():
        path = ffmpeg("-r", 25, "-i", source, *options.split(), tmp_path / name)
        assert numbers_in(tool.clip(path, [2])[0]) == [2]


SLIDES = [*range(0, 2000, 100), 2000, 8000, 14000, *range(20000, 21000, 100)]  # in milliseconds


@pytest.mark.parametrize(
    ("name", "start", "end"), [("a.mp4", 0, 20.5), ("a.mp4", 3, 7), ("a.mkv", 3, 15), ("a.ts", 1.55, 9)]
)
def test_at_a_variable_rate_each_time_has_the_frame_on_screen(tool, tmp_path, name, start, end):
    path = counting(tmp_path / name, [time // 100 for time in SLIDES], times=SLIDES, options={"bf": "0"})
    count, fps, seconds = tool.clip(path, [0], start, end)[1]
    assert seconds == pytest.approx(end - start) == count / fps
    frames = np.linspace(0, count - 1, 23, dtype=int)
    on_screen = np.searchsorted(SLIDES, np.round((start + frames / fps) * 1000), side="right") - 1
    assert numbers_in(tool.clip(path, frames, start, end)[0]) == [SLIDES[frame] // 100 for frame in on_screen]


def test_a_clip_between_two_frames_has_the_one_on_screen(tool, tmp_path):
    path = counting(tmp_path / "a.mp4", range(5), fps=Fraction(1, 4))
    assert numbers_in(tool.clip(path, [0], 5, 7)[0]) == [1]


def test_jitter_keeps_the_frames_own_numbers(tool, tmp_path):
    path = counting(tmp_path / "a.mp4", times=[index * 100 + index % 3 * 9 for index in range(40)])
    frames, (count, *_), _ = tool.clip(path, [7, 39])
    assert (count, numbers_in(frames)) == (40, [7, 39])


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.ts", "libx265"), ("a.vob", "mpeg2video")]
)
def test_pixels_become_square(tool, tmp_path, name, codec):
    settings = {"codec": codec, "fps": 25, "sample_aspect_ratio": Fraction(16, 9)}
    path = counting(tmp_path / name, range(30), (64, 64), **settings)
    frames, _, notices = tool.shown(path)
    assert frames[2].shape == tool.clip(path, [2])[0][0].shape == (64, 114, 3)
    assert number_in(frames[2]) == 2 and "not square" in notices
    assert_near(tool.decode(path, range(30))[0], read_video(path)[0], 0)  # a robot's frames stay as they are stored


def test_nearly_square_pixels_are_left_alone(tool, tmp_path):
    path = write_video(tmp_path / "a.mp4", 2, sample_aspect_ratio=Fraction(255, 253))
    assert_near(tool.clip(path, [0, 1])[0], read_video(path)[0], 0)


PATCHES = np.array([(200, 40, 40), (40, 160, 90), (60, 80, 200), (128, 128, 128), (30, 30, 30), (210, 210, 210)])
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087
LUMA = np.array([0.2627, 0.678, 0.0593])
PQ, HLG, SRGB = 16, 18, 13


def bt2020_signal(transfer):
    """PATCHES by the formulas of BT.2100, with white at 203 nits."""
    light = ((PATCHES / 255 + 0.055) / 1.055) ** 2.4 @ TO_BT2020.T
    if transfer == SRGB:
        return 1.055 * light ** (1 / 2.4) - 0.055
    if transfer == PQ:
        power = (light * 0.0203) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    scene = 0.203 * light * (0.203 * light @ LUMA)[:, None] ** (-1 / 6)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


@pytest.mark.parametrize(
    ("name", "codec", "transfer", "notice"),
    [
        ("a.mp4", "libx265", PQ, "tone-mapped"),
        ("a.mov", "libx265", HLG, "tone-mapped"),
        ("a.mkv", "ffv1", PQ, "tone-mapped"),  # only the container says so
        ("a.mkv", "ffv1", SRGB, "converted to sRGB"),
    ],
)
def test_hdr_and_wide_gamuts_become_srgb(tool, tmp_path, name, codec, transfer, notice):
    signal = bt2020_signal(transfer)
    y = signal @ LUMA
    planes = [np.tile(np.repeat(64 + 876 * y, 16), 64)]
    planes += [np.tile(np.repeat(512 + 896 * (signal[:, c] - y) / by, 8), 32) for c, by in ((2, 1.8814), (0, 1.4746))]
    samples = np.concatenate(planes).round().astype("<u2").reshape(96, 96)
    frames = [av.VideoFrame.from_ndarray(samples, format="yuv420p10le")]
    colour = {"color_primaries": 9, "color_trc": transfer, "colorspace": 9, "color_range": 1}
    quality = {"crf": "4"} if codec == "libx265" else {}
    path = write_video(tmp_path / name, frames, codec, pix_fmt="yuv420p10le", options=quality, **colour)
    (frame,), _, notices = tool.shown(path)
    assert_near(frame[32, 8::16], PATCHES, 6)
    assert notice in notices
    assert np.abs(tool.decode(path, [0])[0][0, 32, 8].astype(int) - PATCHES[0]).max() > 25  # a robot's stay as stored


@pytest.mark.parametrize("code", [1, 5, 6])
def test_the_colours_of_television_are_left_alone(tool, tmp_path, code):
    path = write_video(tmp_path / "a.mp4", 2, color_primaries=code, color_trc=code)
    frames, _, notices = tool.shown(path)
    assert_near(np.stack(frames), read_video(path)[0], 0)
    assert not notices


@pytest.mark.parametrize(("profile", "base_layer"), [(5, 0), (8, 4)])
def test_dolby_vision_needs_a_base_layer_that_others_can_show(tool, tmp_path, profile, base_layer):
    path = write_video(tmp_path / "a.mp4", 2, "libx265")
    data = path.read_bytes()
    at = data.rindex(b"btrt")
    path.write_bytes(data[:at] + b"dvcC" + bytes([1, 0, profile << 1, 0x35, base_layer << 4]) + data[at + 9 :])
    if base_layer:
        assert len(tool.shown(path)[0]) == 2
    else:
        assert "Dolby Vision" in tool.refusal(path)


GROWS, TURNS, SHRINKS = [(64, 48), (320, 240)], [(96, 64), (64, 96)], [(320, 240), (64, 48)]


@pytest.mark.parametrize(
    ("suffix", "codec", "sizes"),
    [
        ("webm", "libvpx", GROWS),
        ("webm", "libvpx-vp9", TURNS),
        ("ts", "libx264", GROWS),
        ("mp4", "libx264", GROWS),
        ("mp4", "libx264", SHRINKS),
    ],
)
def test_frames_that_change_size(tool, tmp_path, suffix, codec, sizes):
    for half, size in enumerate(sizes):
        counting(tmp_path / f"{half}.{suffix}", range(6 * half, 6 * half + 6), size, codec=codec)
    (tmp_path / "list").write_text(f"file 0.{suffix}\nfile 1.{suffix}\n")
    path = ffmpeg("-f", "concat", "-i", tmp_path / "list", "-c", "copy", tmp_path / f"both.{suffix}")
    frames = tool.shown(path)[0]
    assert numbers_in(frames) == list(range(12))
    assert [frame.shape[1::-1] for frame in frames[5:7]] == sizes
    frames = tool.clip(path, [0, 11])[0]
    assert numbers_in(frames) == [0, 11]
    assert frames.shape[2:0:-1] == max(sizes, key=np.prod)


def grainy(count):
    generator = np.random.default_rng(0)
    return [scene(index) // 2 + generator.integers(0, 64, (64, 96, 3), np.uint8) for index in range(count)]


@pytest.mark.parametrize("codec", ["libx265", "libsvtav1", "libx264", "libvpx-vp9"])
def test_a_zeroed_tail_never_gives_a_wrong_picture(tool, tmp_path, codec):
    path = write_video(tmp_path / "a.mp4", grainy(6), codec, muxer={"movflags": "faststart"})
    data, wanted = path.read_bytes(), read_video(path)[0]
    for kept in np.linspace(data.index(b"mdat") + 8, len(data) * 0.85, 4, dtype=int):
        path.write_bytes(data[:kept].ljust(len(data), b"\0"))
        frames, _, error = tool.shown(path, code=2)
        assert len(frames) < 6 and "is damaged" in error
        assert all(map(np.array_equal, frames, wanted)), kept


def test_zeros_that_only_pad_a_frame_are_no_damage(tool, tmp_path):
    source = write_video(tmp_path / "a.mp4", grainy(8), "libx265")

    def pad(packets):
        for count, old in enumerate(packets):
            data = bytes(old)
            last = 0
            while last + 4 + (length := int.from_bytes(data[last : last + 4])) < len(data):
                last += 4 + length
            new = av.Packet(data[:last] + (length + count).to_bytes(4) + data[last + 4 :] + bytes(count))
            new.time_base, new.pts, new.dts, new.is_keyframe = old.time_base, old.pts, old.dts, old.is_keyframe
            yield new

    assert_near(np.stack(tool.shown(remux(source, tmp_path / "padded.mp4", pad))[0]), read_video(source)[0], 0)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.avi", "mpeg4"), ("a.ts", "libx264"), ("a.webm", "libvpx-vp9"), ("a.flv", "flv")]
)
def test_an_unfinished_download_is_no_shorter_video(tool, tmp_path, name, codec):
    path = write_video(tmp_path / name, grainy(30), codec)
    data = path.read_bytes()
    kept = data[: len(data) * 2 // 3 | 1]
    for damaged in (kept, kept.ljust(len(data), b"\0")):
        path.write_bytes(damaged)
        assert "truncated" in tool.refusal(path)


def test_lost_transport_packets_are_damage(tool, tmp_path):
    path = write_video(tmp_path / "a.ts", grainy(24), "libx265", options={"qp": "10", "bf": "0"})
    with av.open(str(path)) as container:
        lost = [packet.pos for packet in container.demux(video=0)][3] + 2 * 188
    data, wanted = path.read_bytes(), read_video(path)[0]
    path.write_bytes(data[:lost] + data[lost + 188 :])
    assert "0:00 (0.300 s) is damaged" in tool.refusal(path, [3])
    assert_near(tool.clip(path, [0, 12])[0], wanted[[0, 12]])


def test_a_host_program_keeps_its_own_settings_of_ffmpeg(tool, tmp_path):
    assert tool.run("host", write_video(tmp_path / "a.mp4", 1)) == b"true true"
