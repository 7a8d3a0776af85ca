#pragma once

#include <string>

#include "journal/runner.h"
#include "server/batches/input.h"
#include "server/gateway.h"

namespace ommat::batches {

// An item's result is its whole line of the output file, or of the error file. `input` must outlive the work.
Work batch_work(const Input& input, const std::string& model);

// Through the gateway like the owner's other requests. It waits until the owner's limits for batches let it pass.
Submit submit_for(const std::string& owner, Gateway& gateway);

}  // namespace ommat::batches
