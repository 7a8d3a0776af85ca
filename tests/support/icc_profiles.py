"""Small ICC profiles, written from their numbers, and what Pillow makes of a picture that has one."""

import io
import itertools
import struct

from PIL import ImageCms


def in_srgb(image, profile):
    mode = "RGBA" if image.mode == "RGBA" else "RGB"
    return ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode=mode)


def fixed(*values):
    return struct.pack(f">{len(values)}i", *(round(value * 65536) for value in values))


def xyz(*values):
    return b"XYZ \0\0\0\0" + fixed(*values)


def gamma(power):
    return b"curv\0\0\0\0" + struct.pack(">IH2x", 1, round(power * 256))


def profile(space, tags, kind=b"mntr", connection=b"XYZ "):
    white = (0.9642, 1, 0.8249)
    tags = {b"wtpt": xyz(*white), **tags}
    table, data, start = b"", b"", 132 + 12 * len(tags)
    for name, body in tags.items():
        table += struct.pack(">4sII", name, start + len(data), len(body))
        data += body + bytes(-len(body) % 4)
    header = struct.pack(">I4xI4s4s4s12x4s28x", start + len(data), 0x2400000, kind, space, connection, b"acsp")
    return (header + fixed(*white)).ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + data


def rgb_profile(primaries, power, **more):
    tags = {f"{name}XYZ".encode(): xyz(*corner) for name, corner in zip("rgb", primaries, strict=True)}
    tags |= {f"{name}TRC".encode(): gamma(power) for name in "rgb"}
    return profile(b"RGB ", tags | {name.encode(): body for name, body in more.items()})


def ink_table():
    """An 8-bit table from each corner of CMYK to CIELAB."""
    corners = [
        (250 - 60 * c - 70 * m - 15 * y - 100 * k, 128 - 35 * c + 70 * m, 128 - 45 * c + 85 * y)
        for c, m, y, k in itertools.product((0, 1), repeat=4)
    ]
    head = b"mft1\0\0\0\0" + bytes([4, 3, 2, 0]) + fixed(1, 0, 0, 0, 1, 0, 0, 0, 1)
    return head + bytes(range(256)) * 4 + b"".join(map(bytes, corners)) + bytes(range(256)) * 3


SRGB_PRIMARIES = [(0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)]
PROPHOTO = rgb_profile([(0.7977, 0.2880, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249)], 1.8)
LINEAR = rgb_profile(SRGB_PRIMARIES, 1)
GREY = profile(b"GRAY", {b"kTRC": gamma(1.5)})
INKS = profile(b"CMYK", {b"A2B0": ink_table()}, b"prtr", b"Lab ")
