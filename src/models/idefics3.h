#pragma once

#include "models/family.h"

namespace ommat {

// Idefics3, SmolVLM and SmolVLM2: a SigLIP encoder, a connector and a Llama.
extern const Family kIdefics3;

}  // namespace ommat
