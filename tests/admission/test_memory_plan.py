"""The memory plan against OpenMed's, from the text of the manifests to the text of the plan."""

import json
import random
import subprocess
from collections import Counter
from dataclasses import dataclass

import pytest
from openmed.multimodal.asset_manifest import AssetManifest
from openmed.multimodal.batch_memory import MemoryEstimationPolicy, plan_batch_memory

LARGEST = 2**63 - 1
COUNT = 2**31 - 1
FACTORS = {
    "image_bytes_per_pixel": 1024,
    "dicom_bytes_per_pixel": 1024,
    "audio_sample_rate_hz": 2**32 - 1,
    "audio_channels": 1024,
    "audio_bytes_per_sample": 1024,
}
SECRET = "Jane-Roe"
DIGEST = "5ec2e7" * 10 + "0123"
ODD_NUMBERS = ["0", "-0", "-1", "1", "1.0", "1e2", "0.5", "true", "false", "null", '"1"', "[1]", "{}", "NaN", "01"]
ODD_NUMBERS += ["Infinity", "1e999", "1e-999", "5e-324", "2147483647.0000005", "2147483647.00000001"]
ODD_NUMBERS += map(str, [COUNT, COUNT + 1, LARGEST, LARGEST + 1, 2**64, 2**64 + 1])
ODD_TEXTS = {
    "asset_id": [
        "",
        "a" * 128,
        "a" * 129,
        "_a",
        "A_.:-",
        "a\n",
        "a\0",
        "é",
        f"/home/{SECRET}",
        f"{SECRET} ",
        "C:x",
        "~",
    ],
    "media_type": ["image/", "image/*", "IMAGE/PNG", "image/svg+xml", "image/.x", "audio/a/b", "image/png\n", "image"],
    "sha256": [DIGEST.upper(), DIGEST[1:], DIGEST + "0", DIGEST[1:] + "\n", "g" * 64, "0" * 64],
}
ODD_TEXTS["media_type"] += ["video/webm", f"text/{SECRET}", "application/json", "audio/x_y", "audio/wav; a=b"]


@dataclass
class Case:
    manifests: list[str]
    policy: dict[str, int]
    budget: int = LARGEST
    overhead: int = 0

    def oracle(self):
        # This release of OpenMed predates its video manifests, which it plans just as it does DICOM JSON.
        texts = [text.replace('"video/mp4"', '"application/dicom+json"') for text in self.manifests]
        try:
            assets = [AssetManifest.from_json(text) for text in texts]
            policy = MemoryEstimationPolicy(**self.policy)
            return plan_batch_memory(assets, policy, budget_bytes=self.budget, overhead_bytes=self.overhead)
        except ValueError:
            return None

    def array(self):
        return f"[{','.join(self.manifests)}]"

    def line(self):
        numbers = [self.budget, self.overhead, *(self.policy.get(name, "-") for name in FACTORS)]
        return " ".join([*map(str, numbers), self.array()])

    def flags(self):
        named = {"budget": self.budget, "overhead": self.overhead} | self.policy
        return [f"--{name.replace('_', '-')}={value}" for name, value in named.items()]


def up_to(rng, most):
    return min(most, rng.choice([1, most, rng.randint(1, 64), rng.randint(1, 2 ** rng.randint(1, most.bit_length()))]))


def manifest(rng, wild):
    types = ["image/png", "image/x-a.b", "application/dicom", "audio/wav", "audio/mpeg"]
    types += ["application/pdf", "application/dicom+json", "video/mp4"] * (wild and rng.random() < 0.3)
    fields = {"asset_id": SECRET, "media_type": rng.choice(types), "sha256": DIGEST, "byte_size": up_to(rng, LARGEST)}
    fields |= {name: up_to(rng, COUNT if wild else 4096) for name in ("pages", "width", "height", "frames")}
    durations = [0.1, rng.randint(1, 600), rng.randint(1, 10**5) / 1000, rng.uniform(1e-9, 100)]
    fields["duration_seconds"] = rng.choice(durations + [COUNT, 2.0 ** rng.uniform(-1074, 30)] * wild)
    for name in list(fields)[4:]:
        if wild and rng.random() < 0.15:
            fields[name] = None
    fields |= rng.choice([{}, {"version": 1}])
    pairs = [(key, json.dumps(value)) for key, value in fields.items() if value is not None or rng.random() < 0.5]
    return rng.sample(pairs, k=len(pairs))


def spoil(rng, pairs):
    """Changes one thing. Some of these changes leave the manifest valid."""
    index = rng.randrange(len(pairs))
    key = pairs[index][0]
    match rng.randrange(8):
        case 0:
            pairs.append(pairs[index])
        case 1:
            pairs.append((rng.choice([SECRET, "Width", ""]), "1"))
        case 2:
            del pairs[index]
        case 3:
            pairs[index] = (f"\\u{ord(key[0]):04x}{key[1:]}", pairs[index][1])
        case _:
            pairs[index] = (key, rng.choice([*map(json.dumps, ODD_TEXTS.get(key, []))] * 6 + ODD_NUMBERS))


def random_case(rng):
    wild = rng.random() < 0.4
    assets = [manifest(rng, wild) for _ in range(rng.choice([1, 1, 2, 3, 5, 9]))]
    if rng.random() < 0.3:
        spoil(rng, rng.choice(assets))
    policy = {name: up_to(rng, most) for name, most in FACTORS.items() if not wild or rng.random() < 0.85}
    case = Case(["{" + ",".join(f'"{key}":{value}' for key, value in pairs) + "}" for pairs in assets], policy)

    # The budget lies at, or one byte off, what a run of the assets needs.
    plan = case.oracle()
    sizes = [asset.estimated_bytes or 0 for asset in plan.assets] if plan else [0]
    first = rng.randrange(len(sizes))
    needed = rng.choice([sum(sizes), max(sizes), sum(sizes[first : first + 2])])
    case.overhead = rng.choice([0, rng.randint(1, 10**6), up_to(rng, LARGEST) * wild])
    case.budget = min(LARGEST, max(0, needed + case.overhead + rng.choice([-1, 0, 0, 1])))
    match rng.randrange(60):
        case 0:
            name = rng.choice(list(FACTORS))
            case.policy[name] = rng.choice([0, -1, FACTORS[name] + 1])
        case 1:
            setattr(case, rng.choice(["budget", "overhead"]), rng.choice([0, LARGEST, LARGEST + 1]))
        case 2:
            case.manifests[0] = rng.choice([case.manifests[0][:-9], "null", "[]", f'"{SECRET}"', SECRET])
    return case


def still(**fields):
    base = {"asset_id": SECRET, "media_type": "image/png", "sha256": DIGEST, "byte_size": 1}
    return json.dumps(base | {"width": 10, "height": 10, "frames": 1} | fields)


def edge_cases():
    one_byte = {"image_bytes_per_pixel": 1}
    largest = still(width=153_092_023, height=92_737, frames=649_657)
    yield from (Case([largest, largest], one_byte, overhead=overhead) for overhead in (0, 1))
    yield Case([still(width=2**21, height=2**21, frames=2**21)], one_byte)
    yield from (Case([still()] * count, one_byte, 750, 50) for count in (0, 10_000, 10_001))
    for key in ("version", "byte_size", "pages", "width", "duration_seconds"):
        yield from (Case([still(**{key: "?"}).replace('"?"', number)], one_byte) for number in ODD_NUMBERS)
    for key, texts in ODD_TEXTS.items():
        yield from (Case([still(**{key: text})], one_byte) for text in texts)


def test_thousands_of_plans_equal_openmeds(build):
    rng = random.Random(10)
    cases = [*edge_cases(), *(random_case(rng) for _ in range(4000))]
    lines = "\n".join(case.line() for case in cases)
    done = subprocess.run([build / "memory_plan_tool"], input=lines, capture_output=True, text=True, check=True)
    assert SECRET not in done.stdout and DIGEST[:12] not in done.stdout.lower()

    seen = Counter()
    for case, answer in zip(cases, done.stdout.splitlines(), strict=True):
        plan = case.oracle()
        if plan is None:
            assert answer.startswith("refused "), case
            seen["refused"] += 1
            continue
        assert answer == plan.to_json(), case
        seen.update({plan.outcome.value, *(asset.reason_code for asset in plan.assets)})
        seen.update({asset.field_name for asset in plan.assets})
        seen["exact fit"] += any(batch.estimated_bytes == case.budget for batch in plan.batches)
    kinds = ["refused", "accept", "split", "reject", "exact fit", "estimate_saturated", "budget_exceeded", *FACTORS]
    kinds += ["media_type", "width", "height", "frames", "duration_seconds"]
    assert min(seen[kind] for kind in kinds) >= 20, seen


def test_the_command_prints_openmeds_plan(ommat):
    rng = random.Random(11)
    for case in (random_case(rng) for _ in range(20)):
        plan = case.oracle()
        code = 2 if plan is None else int(plan.outcome.value == "reject")
        done = ommat("plan", "memory", "--manifests=/dev/stdin", *case.flags(), input=case.array().encode(), code=code)
        assert done.stdout == (plan.to_json() + "\n" if plan else "")
        assert bool(done.stderr) == bool(code) and SECRET not in done.stderr


@pytest.fixture
def plan_text(ommat, tmp_path):
    def run(data, *flags, code):
        path = tmp_path / f"{SECRET}.json"
        path.write_bytes(data)
        done = ommat("plan", "memory", "--manifests", path, "--budget=400", "--overhead=100", *flags, code=code)
        assert SECRET not in done.stdout + done.stderr
        return done

    return run


def test_a_file_saved_on_windows_gives_the_same_plan(plan_text):
    text = json.dumps([json.loads(still())], indent="\t").replace("\n", "\r\n") + "\r\n\r\n"
    expected = Case([still()], {"image_bytes_per_pixel": 3}, 400, 100).oracle().to_json()
    assert plan_text(text.encode("utf-8-sig"), "--image-bytes-per-pixel=3", code=0).stdout == expected + "\n"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (f"[{still()}]".encode("utf-16"), "UTF-16"),
        (still().encode(), "not a JSON array"),
        (f"[{still()},\n{SECRET}]".encode(), "not valid JSON at line 2"),
        (f"[{still()}]\0{SECRET}".encode(), "not valid JSON at line 1"),
        (f"[{still()},{still(width=1.0)}]".encode(), "manifest 1: width must be a whole number"),
        (b"[" * 100_000, "manifest 0: is not a JSON object"),
    ],
    ids=range(6),
)
def test_an_error_gives_the_place_and_the_cause(plan_text, data, words):
    assert words in plan_text(data, code=2).stderr


@pytest.mark.parametrize("value", ["0", "1025", "4.0", "true"])
def test_a_factor_is_a_bounded_integer(plan_text, value):
    done = plan_text(f"[{still()}]".encode(), f"--audio-channels={value}", code=2)
    assert "--audio-channels" in done.stderr and "from 1 to 1024" in done.stderr


def test_a_missing_factor_is_named_as_its_flag(plan_text):
    assert "give --image-bytes-per-pixel" in plan_text(f"[{still()}]".encode(), code=1).stderr
