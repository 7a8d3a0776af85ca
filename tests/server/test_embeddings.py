"""/v1/embeddings, through the official client, against transformers' vectors."""

import base64
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from embedding_cases import CASES, recorded
from openai_clients import client_of, data_url, picture
from reference_cases import picture_file

ROUTE = "/v1/embeddings"
PICTURES, TEXTS = CASES["siglip"]
PATCHES, TEXT_TOKENS = 36, 64
CONFIG = """
[[keys]]
name = "rich"
key = "sk-rich"
[[keys]]
name = "poor"
key = "sk-poor"
tpm = 150
"""


@pytest.fixture(scope="module")
def server(start_server, tiny_model):
    return start_server("--embedder", tiny_model("siglip"), "--precision", "f32", config=CONFIG)


@pytest.fixture(scope="module")
def client(server):
    return client_of(server, "sk-rich")


def vectors(client, inputs, **fields):
    answer = client.embeddings.create(model="siglip", input=inputs, **{"encoding_format": "float"} | fields)
    assert [one.index for one in answer.data] == list(range(len(answer.data)))
    return np.float32([one.embedding for one in answer.data])


def test_texts_and_pictures_in_one_request(client, tmp_path):
    urls = [data_url(picture_file(name, tmp_path, None).read_bytes()) for name in PICTURES]
    inputs = [
        TEXTS[0],
        urls[0],
        {"type": "image_url", "image_url": {"url": urls[1]}},
        {"type": "text", "text": TEXTS[1]},
    ]
    texts, pictures = recorded("siglip", "texts"), recorded("siglip", "pictures")
    np.testing.assert_allclose(vectors(client, inputs), [texts[0], pictures[0], pictures[1], texts[1]], atol=1e-4)
    np.testing.assert_allclose(vectors(client, TEXTS[2], dimensions=24, user="me"), texts[2:], atol=1e-4)
    usage = client.embeddings.create(model="siglip", input=inputs, encoding_format="float").usage
    assert usage.prompt_tokens == usage.total_tokens == 2 * PATCHES + 2 * TEXT_TOKENS


def test_base64_which_the_client_asks_for_by_default_has_the_same_bits(server, client):
    as_shipped = openai.OpenAI(base_url=f"{server.url}/v1", api_key="sk-rich")
    [decoded] = as_shipped.embeddings.create(model="siglip", input="the sea").data
    raw = server.call(ROUTE, {"input": "the sea", "encoding_format": "base64"}, key="sk-rich").json()
    assert base64.b64decode(raw["data"][0]["embedding"]) == np.float32(decoded.embedding).tobytes()
    np.testing.assert_array_equal(vectors(client, "the sea"), [decoded.embedding])


def test_requests_that_share_batches_get_their_own_vectors(client):
    requests = [[data_url(picture(seed)), f"data: set {seed}, again", data_url(picture(seed + 9))] for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda inputs: vectors(client, inputs), requests))
    np.testing.assert_array_equal(together, [[vectors(client, one)[0] for one in inputs] for inputs in requests])


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({}, 400, "input: is missing"),
        ({"input": []}, 400, "input: is empty"),
        ({"input": ["a", " "]}, 400, "is empty"),
        ({"input": [[1, 2]]}, 400, "input[0]: must be a text"),
        ({"input": "x" * 64}, 400, "has 65 tokens"),
        ({"input": ["x"] * 2049}, 400, "2048"),
        ({"input": [data_url(picture(0))] * 257}, 400, "limit of 256"),
        ({"input": ["a", data_url(b"no picture")]}, 400, "input[1]"),
        ({"input": data_url(picture(0)[:200])}, 400, "truncated"),
        ({"input": "a", "dimensions": 8}, 400, "must be 24"),
        ({"input": "a", "temperature": 1}, 400, "temperature"),
        ({"input": "a", "model": "vision"}, 404, "siglip"),
    ],
)
def test_refusals_name_their_cause(server, body, status, said):
    answer = server.call(ROUTE, body, key="sk-rich")
    assert answer.status == status and said in answer.json()["error"]["message"], answer.body


def test_keys_and_limits_apply(server):
    assert server.call(ROUTE, {"input": "a"}).error() == (401, "invalid_api_key")
    assert server.call(ROUTE, {"input": data_url(picture(0)[:200])}, key="sk-poor").status == 400  # and costs nothing
    answer = server.call(ROUTE, {"input": ["a", "b"]}, key="sk-poor")
    assert answer.headers["x-ratelimit-remaining-tokens"] == str(150 - 2 * TEXT_TOKENS)
    assert server.call(ROUTE, {"input": "a"}, key="sk-poor").error() == (429, "rate_limit_exceeded")


def test_a_url_passes_the_same_guard(server):
    part = {"type": "image_url", "image_url": {"url": f"{server.url}/health"}}
    answer = server.call(ROUTE, {"input": [part]}, key="sk-rich")
    assert answer.status == 400 and "leads to a private or local address" in answer.json()["error"]["message"]


def test_both_models_are_listed(client, tiny_model):
    assert [model.id for model in client.models.list()] == [str(tiny_model(name)) for name in ("vision", "siglip")]
    assert client.models.retrieve("siglip").id == str(tiny_model("siglip"))


def test_a_server_without_an_embedder_says_how_to_get_one(start_server):
    answer = start_server().call(ROUTE, {"input": "a"})
    assert answer.status == 404 and "--embedder" in answer.json()["error"]["message"]
