#pragma once

#include <memory>
#include <stop_token>

#include "cascade/cascade.h"
#include "cli/options.h"

namespace ommat {

// --examples, --embedder, --cascade, --ask and --agreement, for `label` and `eval`.
void add_cascade_options(CLI::App& command, CascadeOptions& options);

// Cascade::open(), with its notes printed.
std::unique_ptr<Cascade> open_cascade(CascadeOptions options, const ModelOptions& model, const AskOptions& ask,
                                      Request& request, const std::stop_token& stop);

}  // namespace ommat
