"""LangChain, LiteLLM and instructor at their defaults, on a model that has no tool format. Random weights still
have to write what a schema of one value demands."""

import os
import socket
from typing import Literal

import anthropic
import openai
import pydantic
import pytest
from openai_clients import WEATHER, data_url, picture

pytestmark = pytest.mark.extras

MODEL = "vision"
LOOK = [{"type": "image_url", "image_url": {"url": data_url(picture(1))}}, {"type": "text", "text": "Where?"}]
# Without these, LiteLLM downloads its lists when it is imported, and LangChain sends traces if its user has them on.
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
}


class Place(pydantic.BaseModel):
    """Where it is."""

    city: Literal["Zürich", "Bern"]


@pytest.fixture(scope="module", autouse=True)
def loopback_only():
    def look_up(host, *rest, **named):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise socket.gaierror(f"{host} is not the server under test")
        return real(host, *rest, **named)

    real, others = socket.getaddrinfo, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", look_up)
        for name in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
            patch.delenv(name)
        for name, value in OFFLINE.items():
            patch.setenv(name, value)
        yield
    assert others == []


@pytest.fixture(scope="module")
def server(start_server):
    server = start_server(config='[server]\ndefault_max_tokens = 80\n[[keys]]\nname = "team"\nkey = "sk-team"')
    yield server
    server.stop()


@pytest.fixture(params=["chat", "responses", "messages"])
def chat_model(request, server):
    if request.param == "messages":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model=MODEL, base_url=server.url, api_key="sk-team")
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(
        model=MODEL, base_url=f"{server.url}/v1", api_key="sk-team", use_responses_api=request.param == "responses"
    )


def weather(city: Literal["Zürich"]) -> str:
    """Looks it up."""
    return "Rain"


def test_langchain_chats_streams_and_parses(chat_model):
    question = {"role": "user", "content": LOOK}
    first, *rest = chat_model.stream([question], max_tokens=12)
    after = chat_model.invoke(
        [question, sum(rest, first), {"role": "user", "content": "Sure?", "name": "ann"}], max_tokens=4
    )
    assert (
        after.usage_metadata["input_tokens"]
        > chat_model.invoke([question], max_tokens=4).usage_metadata["input_tokens"]
        > 9
    )
    for method in ("function_calling", "json_schema"):
        assert isinstance(chat_model.with_structured_output(Place, method=method).invoke([question]), Place)


def test_a_langchain_agent_goes_on_from_a_call(chat_model):
    from langchain.agents import create_agent

    called = chat_model.bind_tools([weather], tool_choice="any").invoke("Weather?")
    [call] = called.tool_calls
    assert (call["name"], call["args"]) == ("weather", {"city": "Zürich"})
    history = [("user", "Weather?"), called, {"role": "tool", "tool_call_id": call["id"], "content": "Rain"}]
    called.name = "forecaster"
    last = create_agent(chat_model, [weather], name="forecaster").invoke({"messages": history})["messages"][-1]
    assert (last.type, last.name, last.tool_calls) == ("ai", "forecaster", [])
    placed = create_agent(chat_model, response_format=Place).invoke({"messages": [("user", "Where?")]})
    assert isinstance(placed["structured_response"], Place)


@pytest.mark.parametrize("provider", ["openai", "hosted_vllm", "anthropic"])
def test_litellm(server, provider):
    import litellm

    base = server.url if provider == "anthropic" else f"{server.url}/v1"

    def complete(messages, **fields):
        return litellm.completion(f"{provider}/{MODEL}", messages, api_base=base, api_key="sk-team", **fields)

    question = [{"role": "user", "content": LOOK}]
    whole = complete(question, temperature=0, max_tokens=12)
    chunks = list(complete(question, temperature=0, max_tokens=12, stream=True, stream_options={"include_usage": True}))
    assert (
        "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        == whole.choices[0].message.content
    )
    assert (chunks[-1].usage.prompt_tokens, chunks[-1].usage.completion_tokens) == (whole.usage.prompt_tokens, 12)

    tools = [{"type": "function", "function": WEATHER}]
    message = complete(question, tools=tools, tool_choice="required").choices[0].message
    [call] = message.tool_calls
    assert Place.model_validate_json(call.function.arguments).city == "Zürich"
    result = {"role": "tool", "tool_call_id": call.id, "name": "weather", "content": "Rain"}
    for sent_back in (message, message.model_dump()):
        after = complete([*question, sent_back, result], tools=tools, max_tokens=4)
        assert after.usage.prompt_tokens > whole.usage.prompt_tokens
    assert Place.model_validate_json(complete(question, response_format=Place).choices[0].message.content)


def test_instructor(server):
    import instructor

    fields = {"model": MODEL, "response_model": Place, "messages": [{"role": "user", "content": "Where?"}]}
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="sk-team") as client:
        assert isinstance(instructor.from_openai(client).create(**fields), Place)
    with anthropic.Anthropic(base_url=server.url, api_key="sk-team") as client:
        assert isinstance(instructor.from_anthropic(client).create(max_tokens=4096, **fields), Place)
