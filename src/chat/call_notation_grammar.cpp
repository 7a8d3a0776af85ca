#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <vector>

#include "base/ascii.h"
#include "chat/argument_schema.h"
#include "chat/call_notation.h"

namespace ommat {
namespace {

using Member = ArgumentSchema::Member;

// A JSON string is also a Lark literal.
std::string one_of(std::vector<std::string> options) {
  for (std::string& option : options) option = to_text(option);
  return fmt::format("({})", fmt::join(options, " | "));
}

// Each value has a rule of its own, since %json must be all of one.
class CallRules {
 public:
  CallRules(std::string name, const Tool& tool, TokenId quote)
      : name_(std::move(name)), tool_(tool), schema_(tool), quote_(fmt::format("<[{}]>", quote)) {}

  std::string xml() {
    std::string arguments;
    if (const auto members = schema_.members(schema_.root())) {
      for (const Member& member : *members) {
        arguments += fmt::format(R"( ({} {} "\n"){})", to_text("<parameter=" + member.key + ">\n"),
                                 xml_value(*member.schema), member.is_required ? "" : "?");
      }
    } else {
      arguments = json_value(schema_.root()) + R"( "\n")";
    }
    return finish(fmt::format(R"("<function={}>\n" {} "</function>")", tool_.name, arguments));
  }

  std::string gemma() { return finish(fmt::format(R"("call:{}" {})", tool_.name, gemma_value(schema_.root()))); }

 private:
  std::string new_name() { return fmt::format("{}_{}", name_, count_++); }

  std::string rule(const std::string& expression, std::string_view attribute = "") {
    std::string name = new_name();
    rules_ += fmt::format("{}{}: {}\n", name, attribute, expression);
    return name;
  }

  std::string finish(const std::string& call) const { return fmt::format("{}: {}\n{}", name_, call, rules_); }
  std::string json_value(const Json& schema) { return rule(schema_.json_lark(schema)); }

  // With its closing tag.
  std::string xml_value(const Json& schema) {
    constexpr const char* kClose = R"( "\n</parameter>")";
    std::optional<ArgumentSchema::Text> text = schema_.text(schema);
    // The template shows the model its earlier calls in Python's spelling.
    if (schema == Json{{"type", "boolean"}}) return one_of({"true", "false", "True", "False"}) + kClose;
    if (!text) return json_value(schema) + kClose;
    if (text->options.empty()) return rule(R"(/(?s:.*)\n<\/parameter>/)", "[lazy]");
    if (text->may_be_null) text->options.insert(text->options.end(), {"null", "None"});
    return one_of(text->options) + kClose;
  }

  // A schema that refers to itself meets its own name again.
  std::string gemma_value(const Json& schema) {
    const auto [known, is_new] = names_.try_emplace(&schema);
    if (!is_new) return known->second;
    std::string name = known->second = new_name();
    ++depth_;
    const std::string expression = depth_ > kMaxDepth ? schema_.json_lark(schema) : gemma_expression(schema);
    --depth_;
    rules_ += fmt::format("{}: {}\n", name, expression);
    return name;
  }

  std::string gemma_expression(const Json& schema) {
    if (const std::optional<ArgumentSchema::Text> text = schema_.text(schema)) {
      return fmt::format("{0} {1} {0}{2}", quote_, text->options.empty() ? "/(?s:.+)/?" : one_of(text->options),
                         text->may_be_null ? R"( | "null")" : "");
    }
    if (const Json* items = schema_.items(schema)) {
      return fmt::format(R"lark("[" ({0} ("," {0})*)? "]")lark", gemma_value(*items));
    }
    if (auto members = schema_.members(schema)) return fmt::format(R"("{{" {} "}}")", gemma_members(*members));
    const Json* other = schema_.beside_null(schema);
    if (other != nullptr && (schema_.items(*other) != nullptr || schema_.members(*other))) {
      return gemma_value(*other) + R"( | "null")";
    }
    return schema_.json_lark(schema);
  }

  // In the order in which the template shows them to the model. `first` takes the members from one on when none has
  // come yet, and `later` when each needs a comma.
  std::string gemma_members(std::vector<Member>& members) {
    std::ranges::sort(members, std::greater(), [](const Member& member) { return ascii::lower(member.key); });
    std::string first = R"("")";
    std::string later = first;
    for (const Member& member : members) {
      const std::string pair = to_text(member.key + ":") + " " + gemma_value(*member.schema);
      first =
          rule(member.is_required ? fmt::format("{} {}", pair, later) : fmt::format("{} {} | {}", pair, later, first));
      later = rule(fmt::format(R"(("," {}){} {})", pair, member.is_required ? "" : "?", later));
    }
    return first;
  }

  static constexpr int kMaxDepth = 16;  // deeper values are written in JSON

  std::string name_;
  const Tool& tool_;
  ArgumentSchema schema_;
  std::string quote_;
  std::string rules_;
  std::size_t count_ = 0;
  int depth_ = 0;
  std::map<const Json*, std::string> names_;
};

}  // namespace

std::string call_rules(const std::string& name, const Tool& tool, CallNotation notation, TokenId quote) {
  CallRules rules(name, tool, quote);
  return notation == CallNotation::xml ? rules.xml() : rules.gemma();
}

}  // namespace ommat
