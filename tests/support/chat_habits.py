"""Tiny checkpoints whose chat templates have the habits of the published ones, in far fewer words.

Qwen3-VL    skips every system message but the first; calls tools in JSON; its Thinking checkpoints always open <think>
Qwen3.5     refuses a later system message; calls tools in XML; has a switch, which is on unless told otherwise
Gemma 4     skips a tool's result with no call before it; has its own notation; leaves it to the model to start thinking
"""

import importlib
import json

family_models = importlib.import_module("family_models")
tiny_models = importlib.import_module("tiny_models")

# As published, Qwen's tags are ordinary added tokens and Gemma's are special.
PLAIN = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
SPECIAL = ["<|think|>", "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", '<|"|>', "<|tool_response>"]
TOKENS = [*family_models.SPECIAL, *PLAIN, *SPECIAL]
ID = {token: 256 + len(tiny_models.MERGES) + place for place, token in enumerate(TOKENS)}

QWEN_TEXT = (
    "{% macro text(m) %}{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|' + part.type + '_pad|><|vision_end|>' }}"
    "{% endfor %}{% endif %}{% endmacro %}"
    "{% if tools or messages[0].role == 'system' %}<|begin|>system\n{{ tools | tojson if tools }}"
    "{{ text(messages[0]) if messages[0].role == 'system' }}<|end|>\n{% endif %}"
)


def qwen_template(later_system, reasoning, call, start):
    return (
        QWEN_TEXT + "{% for m in messages %}{% if m.role == 'system' %}{% if not loop.first %}" + later_system
        + "{% endif %}{% else %}<|begin|>{{ m.role }}\n" + reasoning + "{{ text(m) }}"
        + "{% for c in m.tool_calls or [] %}<tool_call>\n" + call + "\n</tool_call>{% endfor %}<|end|>\n{% endif %}"
        + "{% endfor %}{% if add_generation_prompt %}<|begin|>assistant\n" + start + "{% endif %}"
    )  # fmt: skip


JSON_CALL = "{{ {'name': c.function.name, 'arguments': c.function.arguments} | tojson }}"
XML_CALL = (
    "<function={{ c.function.name }}>\n{% for key, value in c.function.arguments.items() %}<parameter={{ key }}>\n"
    "{{ value if value is string else value | tojson }}\n</parameter>\n{% endfor %}</function>"
)
# Only for turns since the user last spoke.
RECENT_REASONING = (
    "{% if m.role == 'assistant' and 'user' not in messages[loop.index:] | map(attribute='role') | list %}"
    "<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
)
SWITCH = "<think>\n{% if enable_thinking is defined and not enable_thinking %}{{ '\n</think>\n\n' }}{% endif %}"

GEMMA = (
    "{% macro value(v) %}{% if v is string %}<|\"|>{{ v }}<|\"|>{% elif v is mapping %}{{ '{' }}"
    "{% for key, item in v | dictsort %}{{ key }}:{{ value(item) }}{{ ',' if not loop.last }}{% endfor %}}"
    "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
    "{% macro text(m) %}{% if m.content is string %}{{ m.content | trim }}{% else %}{% for part in m.content %}"
    "{{ part.text | trim if part.type == 'text' else '<|' + part.type + '|>' }}{% endfor %}{% endif %}{% endmacro %}"
    "{{ bos_token }}{{ '<|think|>' if enable_thinking }}{% for t in tools or [] %}{{ value(t.function) }}{% endfor %}"
    "{% set turn = namespace(is_open=false) %}{% for m in messages %}{% if m.role != 'tool' %}"
    "{{ m.role + '\n' if not turn.is_open }}{% set turn.is_open = m.tool_calls and not m.content %}"
    "{% for c in m.tool_calls or [] %}<|tool_call>call:{{ c.function.name }}{{ value(c.function.arguments) }}"
    "<tool_call|><|tool_response>{% for result in messages if result.tool_call_id == c.id %}{{ text(result) }}"
    "{% endfor %}{% endfor %}{{ text(m) }}{{ '<|end|>\n' if not turn.is_open }}{% endif %}{% endfor %}"
    "{{ 'assistant\n' if add_generation_prompt and not turn.is_open }}"
)

# The weights and the template of each.
HABITS = {
    "qwen3-vl": ("qwen", qwen_template("", "", JSON_CALL, "")),
    "qwen3-vl-thinking": ("qwen", qwen_template("", RECENT_REASONING, JSON_CALL, "<think>\n")),
    "qwen3.5": ("qwen3.5", qwen_template("{{ raise_exception('too late') }}", RECENT_REASONING, XML_CALL, SWITCH)),
    "gemma-4": ("gemma-edge", GEMMA),
}


def tokenizer(habit):
    """The other family's tags give way to unused tokens, so the ids are the same."""
    foreign = PLAIN if habit == "gemma-4" else SPECIAL
    file = tiny_models.tokenizer([f"<unused{ID[token]}>" if token in foreign else token for token in TOKENS])
    for token in file["added_tokens"]:
        token["special"] = token["content"] not in PLAIN
    return file


def decode(tokens):
    words = [*tiny_models.tokenizer()["model"]["vocab"], *TOKENS]
    return "".join(words[token] for token in tokens).replace("Ġ", " ").replace("Ċ", "\n")


def write_model(folder, habit, template=None):
    name, usual = HABITS[habit]
    family_models.write_model(folder, name)
    config = json.loads((folder / "config.json").read_text())
    for key in config["text_config"].keys() & {"vocab_size", "vocab_size_per_layer_input"}:
        config["text_config"][key] = max(ID.values()) + 1
    family_models.write_weights(folder / "model.safetensors", family_models.shapes_of(config))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer(habit)))
    (folder / "chat_template.jinja").write_text(template or usual)
    return folder
