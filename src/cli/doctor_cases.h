#pragma once

#include <vector>

#include "base/request.h"

namespace ommat {

// The requests that `doctor --model` compares two precisions on. They are the same on every machine.
std::vector<Request> doctor_cases(bool with_pictures);

}  // namespace ommat
