#pragma once

#include <stop_token>
#include <string>

#include "storage/store.h"

namespace ommat {

// On the Hub, a LeRobot dataset is opened at the tag of its format's version, as LeRobot does it. Other datasets use
// such tags for releases of their own, and are opened at main.
SharedStore open_dataset_store(const std::string& location, const std::stop_token& stop);

}  // namespace ommat
