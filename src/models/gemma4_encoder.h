#pragma once

#include <memory>

#include "models/family.h"

namespace ommat {

std::unique_ptr<Encoder> load_gemma4_encoder(Loader& loader, const ModelFiles& files, std::size_t text_width);

}  // namespace ommat
