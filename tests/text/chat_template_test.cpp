#include "text/chat_template.h"

#include <thread>

#include "base/json.h"
#include "support/errors.h"

namespace ommat {
namespace {

using testing::fails_with;

std::string render(std::string_view source, std::string_view context = "{}") {
  return ChatTemplate(source, "chat_template.jinja").render(Json::parse(context));
}

TEST(ChatTemplate, LaysOutAConversation) {
  constexpr std::string_view kSource = R"({{ bos_token }}
{% for message in messages %}
  {% if message.role == 'tool' %}{% continue %}{% elif message.role == 'end' %}{% break %}{% endif %}
{{ message['role'] | capitalize }}: {{ message.content.strip() }}
{% endfor %}
{% if add_generation_prompt %}Assistant:{% endif %}
)";
  EXPECT_EQ(render(kSource, R"({"bos_token": "<s>", "add_generation_prompt": true, "messages": [
      {"role": "tool"}, {"role": "user", "content": " a < b "}, {"role": "end"}, {"role": "user", "content": "c"}]})"),
            "<s>\nUser: a < b\nAssistant:");
}

TEST(ChatTemplate, ReadsWindowsLineEndings) { EXPECT_EQ(render("{% if true %}\r\na\r\nb{% endif %}\r\n"), "a\nb"); }

TEST(ChatTemplate, ToleratesGenerationTags) {
  EXPECT_EQ(render("a {%- generation %}\nb\n  {% endgeneration -%} c"), "ab\nc");
}

TEST(ChatTemplate, HasPythonsMethodsAndSpellings) {
  EXPECT_EQ(render("{{ 'a,b'.split(',')[-1].upper() }} {{ 'ab'.startswith('a') }} {{ d.get('x') }} {{ d.keys()|list }}",
                   R"({"d": {"z": 1, "a": 2}})"),
            "B True None ['z', 'a']");
  EXPECT_EQ(render("{{ none is iterable }} {{ 'a' is sequence }} {{ {} is sequence }} {{ 1 is sequence }}"),
            "False True True False");
}

TEST(ChatTemplate, WritesJsonAsPythonDoes) {
  constexpr std::string_view kContext = R"({"v": {"z": "<é'&\n>", "a": [1, 2.0, 1e-7, 1e16, null, true], "e": {}}})";
  EXPECT_EQ(render("{{ v | tojson }}", kContext),
            R"({"z": "<é'&\n>", "a": [1, 2.0, 1e-07, 1e+16, null, true], "e": {}})");
  EXPECT_EQ(render("{{ v | tojson(sort_keys=true, separators=(',', ':'), ensure_ascii=true) }}", kContext),
            R"({"a":[1,2.0,1e-07,1e+16,null,true],"e":{},"z":"<\u00e9'&\n>"})");
  EXPECT_EQ(render("{{ {1: [2, []]} | tojson(indent=2) }}"), "{\n  \"1\": [\n    2,\n    []\n  ]\n}");
  EXPECT_THAT([] { render("{{ missing | tojson }}"); }, fails_with("undefined"));
}

TEST(ChatTemplate, TellsTheDate) {
  EXPECT_THAT(render("{{ strftime_now('%d %b %Y') }}"), ::testing::MatchesRegex("[0-3][0-9] [A-Z][a-z]{2} 2[0-9]{3}"));
}

TEST(ChatTemplate, PassesOnWhatATemplateRaises) {
  EXPECT_THAT(
      [] { render("{% macro check() %}{{ raise_exception('Roles must alternate') }}{% endmacro %}{{ check() }}"); },
      fails_with("chat_template.jinja: ", "(Roles must alternate)"));
}

TEST(ChatTemplate, NamesTheLineOfAMistake) {
  EXPECT_THAT([] { ChatTemplate("a\n{% if %}", "broken.jinja"); }, fails_with("broken.jinja: ", "line 2"));
  EXPECT_THAT([] { ChatTemplate("\xFF", "broken.jinja"); }, fails_with("not UTF-8"));
  EXPECT_THAT([] { render("\n\n{{ a.b.c }}"); }, fails_with("line 3", "undefined"));
}

TEST(ChatTemplate, BoundsItsWork) {
  for (const char* source : {"{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}",
                             "{% set ns = namespace(v=[]) %}{% for i in range(60) %}{% set ns.v = [ns.v, ns.v] %}"
                             "{% endfor %}{{ ns.v | tojson }}"}) {
    EXPECT_THAT([&] { render(source); }, fails_with("limit of 5000000 steps")) << source;
  }
  EXPECT_THAT([] { render("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}"); }, fails_with("recursion"));
}

TEST(ChatTemplate, ServesManyThreadsAfterAMove) {
  ChatTemplate original("{{ n + 1 }}", "template");
  const ChatTemplate chat = std::move(original);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int n = 0; n < 200; ++n) EXPECT_EQ(chat.render({{"n", n}}), std::to_string(n + 1));
    });
  }
}

}  // namespace
}  // namespace ommat
