#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/request.h"
#include "server/openai/field.h"

// What the bodies of chat completions and of responses have in common.
namespace ommat::openai {

inline constexpr std::size_t kMaxMessages = 4096;
inline constexpr std::size_t kMaxSpeakerBytes = 256;

// Chat puts a thing's details in a member ({"type": "function", "function": {...}}), and Responses beside its type.
enum class Dialect { chat, responses };

// Calls `read` on the object that has the details: `outer` itself, or in chat its `member`. Then finishes both.
template <typename Read>
auto read_details(Object& outer, std::string_view member, Dialect dialect, Read read) {
  std::optional<Object> nested;
  if (dialect == Dialect::chat) nested.emplace(outer[member]);
  auto details = read(nested ? *nested : outer);
  if (nested) nested->finish();
  outer.finish();
  return details;
}

// Whether `asked` is the served model's name, or its last part.
bool names_model(std::string_view asked, std::string_view served);
// Throws a 404 unless it is.
void check_model(std::string_view asked, std::string_view served);

// Reads the model, the sampling and our extras, which Anthropic's bodies spell in the same way.
Request read_common_fields(Object& body, std::string_view served_model, double default_temperature = 1);

// Reads those, stop strings, choices, thinking, the lane and tools, and checks the fields that change nothing.
Request read_shared_fields(Object& body, Dialect dialect, std::string_view served_model);

// Null if it has no members.
Json read_metadata(const Field& field);
std::vector<std::string> read_stop(const Field& field);
std::optional<std::size_t> read_max_tokens(const Field& field);
int read_top_logprobs(const Field& field);

// The schema that a `response_format` or a `text.format` asks for.
std::optional<std::string> read_format(const Field& field, Dialect dialect);

Part read_content_part(const Field& field, Dialect dialect);

// A string, or an array of text and media parts.
std::vector<Part> read_content(const Field& field, Dialect dialect);

}  // namespace ommat::openai
