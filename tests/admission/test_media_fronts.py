"""Video, DICOM and audio through `generate` and both APIs, to a local model and to an upstream."""

import base64
import functools
import io
import json
import threading
import wave
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import pydicom
import pytest
from icc_profiles import PROPHOTO, in_srgb
from PIL import Image
from servers import chat
from upstreams import ask, picture_part, png, text_of, text_part

FPS = 10
PATIENT = "Doe^Secret"


def video(levels, size=(64, 48)):
    """An MP4 whose frames are each one grey."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", FPS, options={"qp": "0", "preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = size
        for level in levels:
            container.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", size, (level,) * 3))))
        container.mux(stream.encode())
    return file.getvalue()


def colour_frames(count):
    return np.random.default_rng(0).integers(0, 256, (count, 6, 8, 3), np.uint8)


def dicom(frames):
    data = pydicom.Dataset()
    data.PatientName, data.SOPClassUID = PATIENT, pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(frames, "RGB", 8)
    file = io.BytesIO()
    data.save_as(file, enforce_file_format=True)
    return file.getvalue()


def file_of(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def wav(seconds, rate=8000):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes(bytes(2 * rate * seconds))
    return file.getvalue()


def pdf():
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "PDF")
    return file.getvalue()


def encoded(file):
    return base64.b64encode(file).decode()


def video_part(file, **settings):
    return {"type": "video_url", "video_url": {"url": "data:video/mp4;base64," + encoded(file)} | settings}


def file_part(file, **settings):
    return {"type": "file", "file": {"file_data": encoded(file), "filename": PATIENT} | settings}


def audio_part(file):
    return {"type": "input_audio", "input_audio": {"data": encoded(file), "format": "wav"}}


def sent(mock):
    return mock.calls[-1].body["messages"][-1]["content"]


def sent_pictures(mock):
    urls = [part["image_url"]["url"] for part in sent(mock) if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))) for url in urls]


def respond(server, *parts, **fields):
    body = {"input": [{"role": "user", "content": list(parts)}], "max_output_tokens": 2} | fields
    reply = server.call("/v1/responses", body)
    assert reply.status == 200, reply.body
    return reply.json()


@pytest.fixture
def front(serve, mock):
    return serve("--upstream", mock.url)


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def test_an_upstream_gets_a_videos_frames_after_their_times(front, mock):
    clip = video(range(0, 250, 5))
    for settings, numbers in (
        ({}, [0, 12, 24, 36, 49]),
        ({"max_frames": 2}, [0, 49]),
        ({"fps": 3, "start": 2, "end": 3}, [20, 24, 29]),
    ):
        text_of(ask(front, [video_part(clip, **settings)]))
        assert [part["text"] for part in sent(mock)[::2]] == [f"Frame at {n / FPS:.2f} s:" for n in numbers]
        levels = [np.mean(picture) for picture in sent_pictures(mock)]
        assert levels == pytest.approx([5 * n for n in numbers], abs=2)

    text_of(ask(front, [video_part(video([9], (1024, 256)), detail="low")]))
    assert [(picture.format, picture.size) for picture in sent_pictures(mock)] == [("JPEG", (512, 128))]


def test_an_upstream_gets_dicom_as_pixels_alone(front, mock):
    frames = colour_frames(5)
    text_of(ask(front, [file_part(dicom(frames))]))
    assert np.array_equal(sent_pictures(mock), frames)
    assert {(picture.format, len(picture.info.keys() - {"srgb", "gamma"})) for picture in sent_pictures(mock)} == {
        ("PNG", 0)
    }
    text_of(ask(front, [picture_part(dicom(frames))]))
    assert np.array_equal(sent_pictures(mock), frames)
    respond(front, {"type": "input_file", "file_data": "data:application/dicom;base64," + encoded(dicom(frames))})
    assert np.array_equal(sent_pictures(mock), frames)
    assert "Secret" not in front.log() + json.dumps([call.body for call in mock.calls])


def test_an_upstream_gets_a_picture_converted_only_if_it_has_to_be(front, mock):
    ramp = np.arange(256).reshape(16, 16)
    small, large = (Image.new("RGB", size, (150, 70, 40)) for size in [(8, 8), (2001, 1000)])
    files = [file_of(Image.fromarray(np.uint16(ramp)), "PNG"), file_of(small, "PPM")]
    files += [file_of(image, "JPEG", icc_profile=PROPHOTO) for image in (small, large)]
    assert ask(front, [*map(picture_part, files), picture_part(png(1))]).status == 200
    assert sent(mock)[-1] == picture_part(png(1))
    dim, ppm, wide, photo, _ = sent_pictures(mock)
    assert [image.format for image in (dim, ppm, wide, photo)] == ["PNG", "PNG", "PNG", "JPEG"]
    assert np.array_equal(np.asarray(dim)[..., 0], ramp) and np.array_equal(ppm, small)
    shown = np.asarray(in_srgb(Image.open(io.BytesIO(files[2])), PROPHOTO))
    assert np.array_equal(wide, shown)
    assert photo.size == large.size and photo.getpixel((9, 9)) == pytest.approx(shown[0, 0], abs=2)


def test_dicom_frames_are_capped_unless_sampling_is_asked_for(front, mock):
    frames = colour_frames(257)
    refusal = ask(front, [file_part(dicom(frames))]).json()["error"]["message"]
    assert "257 frames, over the limit of 256" in refusal and "Secret" not in refusal
    assert "has 258 pictures" in ask(front, [file_part(dicom(frames[:129]))] * 2).json()["error"]["message"]
    text_of(ask(front, [file_part(dicom(frames), max_frames=3)]))
    assert np.array_equal(sent_pictures(mock), frames[[0, 128, 256]])


def test_audio_is_measured_and_goes_on_as_it_came(serve, mock):
    front = serve("--upstream", mock.url, "--media-memory", "1MiB")
    content = [audio_part(wav(2)), text_part("What is said?")]
    text_of(ask(front, content))
    assert sent(mock) == content
    first = respond(front, audio_part(wav(2)))
    respond(front, {"type": "input_text", "text": "And?"}, previous_response_id=first["id"])
    assert mock.calls[-1].body["messages"][0]["content"] == content[:1]
    assert ask(front, [audio_part(wav(17, rate=100))]).error() == (400, "budget_exceeded")  # 17 x 16,000 x 4 bytes
    assert ask(front, [audio_part(png(0))]).status == 400


def test_generate_keeps_the_order_of_its_flags(ommat, mock, saved):
    sound, picture = saved("a.wav", wav(1)), saved("a.png", png(0))
    media = ["--audio", sound, "--image", picture, "--video", "/dev/stdin", "--file", sound, "--image", picture]
    ommat("generate", "--upstream", mock.url, *media, "Why?", input=video([0]))
    kinds = ["input_audio", "image_url", "text", "image_url", "input_audio", "image_url", "text"]
    assert [part["type"] for part in sent(mock)] == kinds


def test_what_a_local_model_cannot_take_is_refused_with_advice(ommat, tiny_model, saved):
    def refusal(*media, model="vision"):
        return ommat("generate", "--model", tiny_model(model), *media, "?", code=2).stderr

    assert "a.wav: this model cannot hear" in refusal("--audio", saved("a.wav", wav(1)))
    assert "reads only text" in refusal("--video", saved("a.mp4", video([0])), model="llama3")
    assert "a.png" in refusal("--video", saved("a.png", png(0)))
    for flag in ("--video", "--audio"):
        assert "this is a PDF document; give a" in refusal(flag, saved("a.pdf", pdf()))


def test_dicom_frames_are_so_many_pictures_to_a_local_model(serve, tiny_model):
    def as_png(frame):
        file = io.BytesIO()
        Image.fromarray(frame).save(file, "PNG")
        return picture_part(file.getvalue())

    server, frames = serve("--model", tiny_model("vision")), colour_frames(3)
    whole, apart = (
        server.call("/v1/chat/completions", chat([*parts, text_part("?")], logprobs=True)).json()
        for parts in ([file_part(dicom(frames))], map(as_png, frames))
    )
    assert whole["choices"] == apart["choices"]
    assert apart["usage"]["prompt_tokens_details"]["cached_tokens"] == whole["usage"]["prompt_tokens"] - 1


def test_identical_frames_are_encoded_once_and_each_is_saved(ommat, tiny_model, saved, tmp_path):
    levels = [40, 40, 200, 40]
    media = ["--video", saved("a.mp4", video(levels)), "--fps", FPS, "--save-inputs", tmp_path / "seen"]
    done = ommat("generate", "--model", tiny_model("vision"), *media, "--json", "--max-tokens", 1, "?")
    timings = json.loads(done.stdout)["ommat_timings"]
    assert (timings["media_tokens"], timings["media_tokens_encoded"]) == (4 * 9, 2 * 9)
    seen = [np.mean(Image.open(tmp_path / "seen" / f"video-001-frame-{n:04}.png")) for n in range(1, 5)]
    assert seen == pytest.approx(levels, abs=2)


def test_a_video_url_has_the_guard_and_the_limits_of_a_picture(serve, mock, saved, tmp_path):
    saved("a.mp4", video([0, 100]))
    saved("long.mp4", video([0]).ljust(9000, b"\0"))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()

        def part(name):
            return {"type": "video_url", "video_url": f"http://127.0.0.1:{host.server_port}/{name}"}

        assert ask(serve("--upstream", mock.url), [part("a.mp4")]).error() == (400, "media_url_forbidden")
        config = '[media]\nallow_networks = ["127.0.0.1/32"]\nmax_download_size = "8KiB"'
        front = serve("--upstream", mock.url, config=config)
        assert ask(front, [part("long.mp4")]).error() == (400, "media_too_large")
        respond(front, part("a.mp4") | {"fps": FPS})
        assert len(sent_pictures(mock)) == 2
        host.shutdown()


def test_every_dicom_sample_reaches_an_upstream(front, mock, samples):
    for file in sorted((samples / "dicom").glob("*.dcm")):
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        text_of(ask(front, [file_part(file.read_bytes(), max_frames=2)]))
        frames = min(2, int(header.get("NumberOfFrames", 1)))
        assert [picture.size for picture in sent_pictures(mock)] == [(header.Columns, header.Rows)] * frames, file.name
    assert len(mock.calls) == 19
