#pragma once

#include <memory>
#include <string>

#include "models/config.h"
#include "models/family.h"
#include "models/model.h"

namespace ommat {

// `prefix` comes before "embed_tokens" and "layers" in the tensors' names.
std::unique_ptr<Decoder> load_llama(Loader& loader, const Config& config, const std::string& prefix, bool tied);

std::size_t llama_context_length(const Config& config);

extern const Family kLlama;

}  // namespace ommat
