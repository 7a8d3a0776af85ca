#include "policy/request_check.h"

#include <algorithm>
#include <map>

#include "base/ascii.h"
#include "base/error.h"
#include "base/utf8.h"
#include "policy/sampler.h"

namespace ommat {
namespace {

void check_messages(const Request& request, std::size_t max_text_bytes) {
  if (request.messages.empty()) throw bad_input("the request has no messages; give at least one");
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (const auto* text = std::get_if<std::string>(&part); text != nullptr && !is_utf8(*text)) {
        throw bad_input("the {} message is not valid UTF-8; convert it, for one with iconv", message.role);
      }
    }
  }
  if (const std::size_t bytes = text_bytes(request); bytes > max_text_bytes) {
    throw Error(Fault::context_exceeded, fmt::format("the messages hold {} of text, over the limit of {}; shorten them",
                                                     format_size(bytes), format_size(max_text_bytes)));
  }
  if (const std::size_t count = media_count(request); count > kMaxPictures) {
    throw bad_input("the request has {} pictures or other media, over the limit of {}; send fewer", count,
                    kMaxPictures);
  }
}

void check_settings(const Request& request) {
  if (request.max_tokens == 0U) throw bad_input("max_tokens is 0; ask for at least 1");
  if (const int top = request.top_logprobs.value_or(0); top < 0 || top > kMaxTopLogprobs) {
    throw bad_input("top_logprobs is {}; give a number from 0 to {}", top, kMaxTopLogprobs);
  }
  if (request.choices == 0 || request.choices > kMaxChoices) {
    throw bad_input("n is {}; give a number from 1 to {}", request.choices, kMaxChoices);
  }
  const auto is_unfit = [](const std::string& stop) {
    return stop.empty() || stop.size() > kMaxStopBytes || !is_utf8(stop);
  };
  if (request.stop.size() > kMaxStopStrings || std::ranges::any_of(request.stop, is_unfit)) {
    throw bad_input("stop takes up to {} UTF-8 strings of 1 to {} bytes; give fewer or other ones", kMaxStopStrings,
                    kMaxStopBytes);
  }
}

void check_choices_stand_alone(const Request& request) {
  const auto refuse_beside = [](bool is_given, std::string_view other) {
    if (is_given) throw bad_input("choices cannot go with {}; leave out one or the other", other);
  };
  refuse_beside(request.schema || request.constraint, "a schema");
  refuse_beside(!request.tool_use.tools.empty(), "tools");
  refuse_beside(request.choices > 1, "an n above 1");
  refuse_beside(request.top_logprobs.has_value(), "log-probabilities of tokens");
}

}  // namespace

void check_answer_choices(std::span<const std::string> choices) {
  if (choices.size() < 2 || choices.size() > kMaxAnswerChoices) {
    throw bad_input("the number of choices is {}; give 2 to {}", choices.size(), kMaxAnswerChoices);
  }
  std::map<std::string_view, std::size_t> numbers;
  for (const std::string& choice : choices) {
    const std::size_t number = numbers.size() + 1;
    if (ascii::trim(choice).empty()) throw bad_input("choice {} is empty; leave it out", number);
    if (choice.size() > kMaxAnswerChoiceBytes) {
      throw bad_input("choice {} has {} bytes, over the limit of {}; shorten it", number, choice.size(),
                      kMaxAnswerChoiceBytes);
    }
    if (!is_utf8(choice)) throw bad_input("choice {} is not valid UTF-8; convert it, for one with iconv", number);
    if (const auto [earlier, is_new] = numbers.emplace(ascii::trim(choice), number); !is_new) {
      throw bad_input("choice {} repeats choice {}; give each once", number, earlier->second);
    }
  }
}

std::size_t media_count(const Request& request) {
  std::size_t count = 0;
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) count += std::holds_alternative<std::string>(part) ? 0 : 1;
  }
  return count;
}

std::size_t text_bytes(const Request& request) {
  std::size_t bytes = 0;
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (const auto* text = std::get_if<std::string>(&part)) bytes += text->size();
    }
    bytes += message.name.size() + message.reasoning.size();
    for (const ToolCall& call : message.tool_calls) bytes += call.name.size() + call.arguments.size();
  }
  for (const Tool& tool : request.tool_use.tools) {
    bytes += tool.name.size() + tool.description.size() + tool.parameters.size();
  }
  return bytes;
}

void check_request(const Request& request, std::size_t vocabulary, std::size_t max_text_bytes) {
  check_messages(request, max_text_bytes);
  check_settings(request);
  check_sampling(request.sampling, vocabulary);
  if (request.answer_choices.empty()) return;
  check_answer_choices(request.answer_choices);
  check_choices_stand_alone(request);
}

}  // namespace ommat
