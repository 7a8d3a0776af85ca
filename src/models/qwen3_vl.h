#pragma once

#include <cstddef>
#include <memory>

#include "models/family.h"

namespace ommat {

// Qwen3-VL's vision tower without DeepStack, as Qwen3.5 has it.
std::unique_ptr<Encoder> load_plain_qwen3_vl_encoder(Loader& loader, const ModelFiles& files, std::size_t text_width);

}  // namespace ommat
