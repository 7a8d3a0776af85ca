#pragma once

#include <CLI/CLI.hpp>

#include "base/error.h"

namespace ommat {

// What is wrong with arguments that `app` failed to parse, and what may have been meant.
Error usage_error(const CLI::App& app, const CLI::ParseError& error);

}  // namespace ommat
