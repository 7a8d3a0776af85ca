#pragma once

#include <memory>
#include <string>

#include "models/decoder_layers.h"
#include "models/family.h"

namespace ommat {

// How a text model differs from plain Llama.
struct LlamaVariant {
  std::string prefix;  // comes before "embed_tokens" and "layers" in the tensors' names
  bool tied = false;
  bool norms_heads = false;  // of queries and keys, before RoPE
  // DeepStack: a media token's embedding is followed by a row to add to the output of each of so many first layers.
  std::size_t deep_layers = 0;
  GridPairs grid_pairs;
  double rope_theta = 10'000;  // if the config has none
};

std::unique_ptr<Decoder> load_llama(Loader& loader, const Config& config, const LlamaVariant& variant);

}  // namespace ommat
