#include "server/openai/embeddings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

#include "base/base64.h"
#include "server/openai/media_parts.h"
#include "storage/fetch.h"

namespace ommat::openai {
namespace {

// A phrase may begin with "data:" too, but a URL goes straight on with a media type or its parameters.
bool is_inline_file(std::string_view text) {
  constexpr std::size_t kLongestHeader = 256;
  const std::string_view header = text.substr(0, std::min(text.find(','), kLongestHeader));
  return is_data_url(text) && header.find_first_of("/;") < header.find(' ');
}

Part read_embedding_input(const Field& field) {
  if (field.is_text()) return is_inline_file(field.text()) ? read_data_url(field) : Part(field.text());
  if (!field.is_object()) {
    throw field.invalid(
        "must be a text, a data: URL or a content part; token ids are not taken, so in LangChain set "
        "check_embedding_ctx_length=False");
  }
  return read_content_part(field, Dialect::chat);
}

}  // namespace

EmbeddingsBody read_embeddings_body(std::string_view text, const Embedder& served) {
  Object body(Field::parse_body(text));
  if (const Field model = body["model"]) check_model(model.text(), served.model_name());

  const Field input = body["input"];
  if (!input) throw input.invalid("is missing; give a text, a picture, or an array of them");
  Message inputs{.role = "user"};
  for (const Field& one : input.is_array() ? input.items(kMaxEmbeddingInputs) : std::vector{input}) {
    inputs.parts.push_back(read_embedding_input(one));
  }
  if (inputs.parts.empty()) throw input.invalid("is empty; give at least one text or picture");

  const Field dimensions = body["dimensions"];
  if (dimensions && static_cast<std::size_t>(dimensions.integer(1, INT32_MAX)) != served.dimension()) {
    throw dimensions.unsupported(
        fmt::format("must be {}, since this model's vectors cannot be shortened; leave it out", served.dimension()));
  }
  const bool as_base64 = body["encoding_format"].one_of({"float", "base64"}, "float") == "base64";
  std::ignore = body["user"].text_or("");
  body.finish();
  return {{.messages = {std::move(inputs)}}, as_base64};
}

std::string embeddings_json(std::span<const Embedding> vectors, bool as_base64, std::string_view model,
                            std::size_t tokens) {
  std::string data;
  for (std::size_t index = 0; index < vectors.size(); ++index) {
    const std::span<const float> vector = vectors[index];
    const ByteView bytes(reinterpret_cast<const std::uint8_t*>(vector.data()), vector.size_bytes());
    data += fmt::format(R"({}{{"object":"embedding","index":{},"embedding":{}}})", index == 0 ? "" : ",", index,
                        as_base64 ? to_text(to_base64(bytes)) : fmt::format("[{}]", fmt::join(vector, ",")));
  }
  return fmt::format(
      R"({{"object":"list","data":[{0}],"model":{1},"usage":{{"prompt_tokens":{2},"total_tokens":{2}}}}})", data,
      to_text(model), tokens);
}

}  // namespace ommat::openai
