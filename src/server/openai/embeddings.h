#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/embedder.h"

// The body and the answer of /v1/embeddings.
namespace ommat::openai {

struct EmbeddingsBody {
  Request request;  // its only message has a part for each input
  bool as_base64 = false;
};

EmbeddingsBody read_embeddings_body(std::string_view text, const Embedder& served);

std::string embeddings_json(std::span<const Embedding> vectors, bool as_base64, std::string_view model,
                            std::size_t tokens);

}  // namespace ommat::openai
