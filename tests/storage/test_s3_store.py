"""Every test names a loopback endpoint. A mock stands in only for what SeaweedFS does not do."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from file_servers import RangeServer
from s3_server import KEY_ID, PUBLIC_BUCKET, SECRET, s3_server  # noqa: F401


@pytest.fixture
def s3(request):
    return request.getfixturevalue("s3_server")


@pytest.fixture
def mock(folder):
    with RangeServer(folder.parent) as server:
        server.variables = {"AWS_ENDPOINT_URL": server.url, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
        yield server


@pytest.mark.extras
def test_writes_replaces_and_removes(store_tool, s3):
    location, name = s3.new_folder(), "out/a b+ü=&%41.txt"
    tool = store_tool(location, **s3.variables)
    for text in ("first", "", "long" * 2000):
        tool.write(name, text)
        assert s3.get(f"{location}/{name}") == text.encode()
    tool.find(name)
    tool.write(name, "else" * 2000)
    assert "changed while" in tool.refusal("read", name, 5000, 10)
    tool.remove(name)
    tool.remove(name)
    assert s3.get(f"{location}/{name}") is None
    tool.open("s3://private")
    assert "is a bucket" in tool.refusal("remove", "")


@pytest.mark.extras
def test_a_large_file_goes_up_in_parts(store_tool, s3, tmp_path):
    data = random.Random(1).randbytes(16 * 2**20 + 1000)
    (tmp_path / "large").write_bytes(data)
    location = s3.new_folder()
    tool = store_tool(location, **s3.variables)
    tool.write_from("a b/large", tmp_path / "large")
    assert s3.get(f"{location}/a b/large") == data
    assert tool.find("a b/large")["version"].endswith("-2")


@pytest.mark.extras
def test_lists_more_than_a_page(store_tool, s3):
    location, names = s3.new_folder(), [f"{number % 3}/n {number}+" for number in range(1010)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: s3.put(f"{location}/{name}", b""), names))
    assert [file["path"] for file in store_tool(location, **s3.variables).list("")] == sorted(names)


@pytest.mark.extras
def test_credentials_come_from_a_profile_or_are_left_out(store_tool, s3, folder, tmp_path):
    private, public = s3.upload(folder / "a"), s3.upload(folder / "a", PUBLIC_BUCKET)
    endpoint = {"AWS_ENDPOINT_URL": s3.variables["AWS_ENDPOINT_URL"]}
    assert len(store_tool(public, **endpoint).list("")) == 2
    assert "no credentials were used" in store_tool(private, **endpoint).refusal("find", "b c+d.txt")
    wrong = s3.variables | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "SignatureDoesNotMatch" in store_tool(private, **wrong).refusal("find", "b c+d.txt")
    assert store_tool(public, **wrong, AWS_NO_SIGN_REQUEST="1").find("b c+d.txt")
    assert "NoSuchBucket" in store_tool("s3://absent", **s3.variables).refusal("find", "a")

    (tmp_path / ".aws").mkdir()
    credentials = tmp_path / ".aws/credentials"
    credentials.write_text("[work]\naws_access_key_id = old\naws_secret_access_key = old\n")
    tool = store_tool(private, **endpoint, AWS_PROFILE="work")
    credentials.write_text(
        f"\ufeff[work]\r\n# new\r\nAWS_ACCESS_KEY_ID={KEY_ID}\r\naws_secret_access_key = {SECRET} \r\n"
    )
    assert tool.find("b c+d.txt")
    assert "no such profile" in store_tool(**endpoint, AWS_PROFILE="typo").refusal("open", private)
    assert "set both" in store_tool(**endpoint, AWS_ACCESS_KEY_ID="id").refusal("open", private)


def test_the_buckets_own_region_is_learnt(store_tool, mock):
    moved = {"x-amz-bucket-region": "eu-west-3"}
    mock.intercept = lambda ask: "/eu-west-3/s3/" not in ask.headers["Authorization"] and ask.reply(301, headers=moved)
    tool = store_tool(**mock.variables, AWS_REGION="us-west-2")
    assert tool.source("s3://files/a.b") and tool.source("s3://files/big.bin")
    regions = [seen.headers["authorization"].split("/")[2] for seen in mock.requests]
    assert regions == ["us-west-2", "eu-west-3", "eu-west-3"]


def test_a_session_token_is_signed_and_stays_with_its_host(store_tool, mock, folder, content):
    with RangeServer(folder) as other:
        mock.intercept = lambda exchange: exchange.reply(307, headers={"Location": f"{other.url}/big.bin"})
        tool = store_tool("s3://files", **mock.variables, AWS_SESSION_TOKEN="session")
        assert tool.find("big.bin") and tool.holds("big.bin", content)
    (signed,) = (seen.headers for seen in mock.requests)
    assert signed["x-amz-security-token"] == "session" and "x-amz-security-token" in signed["authorization"]
    assert [{"authorization", "x-amz-security-token"} & set(seen.headers) for seen in other.requests] == [set()] * 2
