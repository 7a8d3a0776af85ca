"""Mock upstreams that refuse, ignore and stream as real services do, by their documentation, source and bug reports.

Each one's model is `reply`, a function from a Call to the text of its answer.
"""

import base64
import io
import math

from PIL import Image
from upstreams import MockUpstream, chunk, frames

COMMON_FIELDS = {"model", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens", "n", "stop"}
COMMON_FIELDS |= {"temperature", "top_p", "presence_penalty", "response_format", "tools", "tool_choice"}
OPENAI_FIELDS = COMMON_FIELDS | {"seed", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs", "service_tier"}
OPENAI_FIELDS |= {"parallel_tool_calls"}
THOUGHT_TOKENS = 64


class Refusal(Exception):
    def __init__(self, message, status=400, param=None, code=None):
        self.message, self.status, self.param, self.code = message, status, param, code


def pictures_of(body):
    """As the files are stored: no server here turns them upright."""
    parts = [
        part for message in body["messages"] if isinstance(message["content"], list) for part in message["content"]
    ]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def scored_token(text, others):
    """`others` has the probabilities of the likeliest tokens in its place."""
    top = [{"token": token, "logprob": math.log(p), "bytes": list(token.encode())} for token, p in others.items()]
    return {
        "token": text,
        "logprob": math.log(others.get(text, 1e-9)),
        "bytes": list(text.encode()),
        "top_logprobs": top,
    }


class Service(MockUpstream):
    listed, name, owner = "mock", "mock", ""
    formats = ("JPEG", "PNG")
    reasoning_member = None  # in which a delta carries reasoning; hidden without one
    thinks = False

    def __init__(self):
        super().__init__(id=self.listed, owned_by=self.owner)
        self.script, self.accepted = self.serve, []
        self.reply = lambda call: "ok"
        self.likeliest = {}  # for a token, the probabilities of those in its place

    def check(self, body):
        pass

    def is_thinking(self, body):
        return self.thinks and body.get("reasoning_effort") != "none"

    def error_body(self, refusal):
        error = {"message": refusal.message, "type": "invalid_request_error", "param": refusal.param}
        return {"error": error | {"code": refusal.code}}

    def usage(self, thought, shown):
        counts = {"prompt_tokens": 11, "completion_tokens": thought + shown, "total_tokens": 11 + thought + shown}
        return counts | ({} if self.reasoning_member else {"completion_tokens_details": {"reasoning_tokens": thought}})

    def serve(self, call):
        try:
            self.check(call.body)
            if any(picture.format not in self.formats for picture in pictures_of(call.body)):
                raise Refusal("invalid image input")
        except Refusal as refusal:
            return call.handler.send_json(refusal.status, self.error_body(refusal))
        self.accepted.append(call.body)
        cap = call.body.get("max_completion_tokens") or call.body.get("max_tokens") or 10_000
        thought = min(cap, THOUGHT_TOKENS * self.is_thinking(call.body))
        events = [chunk({self.reasoning_member: "Hm. "})] * thought if self.reasoning_member else []
        text = self.reply(call)
        tokens = ['{"', "answer", '":"', text, '"}'] if self.asks_for_a_choice(call.body) else [text]
        for token in tokens[: cap - thought]:
            scores = {"content": [scored_token(token, self.likeliest.get(token, {token: 1}))]}
            events.append(chunk({"content": token}, logprobs=scores if call.body.get("logprobs") else None))
        shown = min(len(tokens), cap - thought)
        events += [chunk(finish="stop" if shown == len(tokens) else "length")]
        call.stream(*frames([*events, {"id": "c1", "choices": [], "usage": self.usage(thought, shown)}, "[DONE]"]))

    @staticmethod
    def asks_for_a_choice(body):
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema", {})
        return "enum" in schema.get("properties", {}).get("answer", {})


class OpenAI(Service):
    owner, formats = "system", ("JPEG", "PNG", "WEBP", "GIF")

    def check(self, body):
        asked = body.get("response_format", {}).get("json_schema", {})
        if asked.get("strict") and asked["schema"].get("additionalProperties") is not False:
            cause = "In context=(), 'additionalProperties' is required to be supplied and to be false."
            raise Refusal(f"Invalid schema for response_format 'answer': {cause}", param="response_format")
        if "top_logprobs" in body and not body.get("logprobs"):
            raise Refusal("The 'top_logprobs' parameter is only allowed when 'logprobs' is enabled.", param="logprobs")


class OlderOpenAI(OpenAI):
    listed = name = "gpt-4o"

    def check(self, body):
        if unknown := sorted(body.keys() - OPENAI_FIELDS):
            raise Refusal(f"Unrecognized request argument{'s' * (len(unknown) > 1)} supplied: {', '.join(unknown)}")
        if body.get("service_tier") == "flex":
            raise Refusal("Flex is not available for this model.")
        super().check(body)


class NewerOpenAI(OpenAI):
    listed = name = "gpt-5"
    thinks = True

    def check(self, body):
        for name in sorted(body.keys() - OPENAI_FIELDS - {"reasoning_effort"}):
            hint = " Did you mean 'top_p'?" * (name == "top_k")
            raise Refusal(f"Unknown parameter: '{name}'.{hint}", param=name, code="unknown_parameter")
        refused = {"max_tokens", "stop", "logit_bias", "frequency_penalty", "presence_penalty"} & body.keys()
        for name in sorted(refused | ({"top_p"} if body.get("top_p", 1) != 1 else set())):
            hint = " Use 'max_completion_tokens' instead." * (name == "max_tokens")
            message = f"Unsupported parameter: '{name}' is not supported with this model.{hint}"
            raise Refusal(message, param=name, code="unsupported_parameter")
        for name, values in {"temperature": [1], "reasoning_effort": ["minimal", "low", "medium", "high"]}.items():
            if body.get(name, values[0]) not in values:
                message = f"Unsupported value: '{name}' does not support {body[name]!r} with this model."
                raise Refusal(message, param=name, code="unsupported_value")
        if body.get("logprobs"):
            raise Refusal("You are not allowed to request logprobs from this model", 403)
        if body.get("max_completion_tokens") == 1:
            raise Refusal("Could not finish the message because max_tokens or model output limit was reached.")
        super().check(body)


class Gemini(Service):
    listed, name, owner = "models/gemini-2.5-flash", "gemini-2.5-flash", "google"
    base, formats, thinks = "/v1beta/openai", ("JPEG", "PNG", "WEBP"), True

    def check(self, body):
        unknown = [name for name in body if name not in COMMON_FIELDS | {"reasoning_effort"}]
        if lines := [f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.' for name in unknown]:
            raise Refusal("\n".join(lines))

    def error_body(self, refusal):
        return [{"error": {"code": refusal.status, "message": refusal.message, "status": "INVALID_ARGUMENT"}}]

    def usage(self, thought, shown):
        return {"prompt_tokens": 11, "completion_tokens": shown, "total_tokens": 11 + thought + shown}


class TemplateServer(Service):
    """Ignores the fields that it does not know."""

    thinks = True

    def is_thinking(self, body):
        return body.get("chat_template_kwargs", {}).get("enable_thinking", True)


class Vllm(TemplateServer):
    owner, reasoning_member, formats = "vllm", "reasoning", ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")

    def check(self, body):
        if body.get("reasoning_effort", "low") not in ("low", "medium", "high"):
            raise Refusal("[{'type': 'literal_error', 'loc': ('body', 'reasoning_effort')}]")


class LlamaServer(TemplateServer):
    owner, reasoning_member, formats = "llamacpp", "reasoning_content", ("JPEG", "PNG", "GIF", "BMP")

    def check(self, body):
        if "top_logprobs" in body and not body.get("logprobs"):
            raise Refusal("top_logprobs requires logprobs to be set to true")


class Ollama(Service):
    listed, name, owner = "qwen3-vl:latest", "qwen3-vl", "library"
    reasoning_member, thinks = "reasoning", True

    def check(self, body):
        if body.get("reasoning_effort", "none") not in ("none", "low", "medium", "high"):
            raise Refusal(f"invalid reasoning value: '{body['reasoning_effort']}'")


SERVICES = [OlderOpenAI, NewerOpenAI, Gemini, Vllm, Ollama, LlamaServer]
