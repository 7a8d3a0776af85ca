#pragma once

#include <optional>

#include "backends/open_backend.h"
#include "journal/runner.h"

// What a job needs to know of its model, on the command line or in Python.
namespace ommat {

// The items to keep in flight: `given`, or what keeps this kind of backend busy.
std::size_t job_window(const ModelOptions& model, std::optional<std::size_t> given);

// Raises an upstream's in-flight limit so that the whole window fits.
BackendOptions job_backend_options(const ModelOptions& model, std::size_t window);

// The options that affect answers. They lack the model's name if an upstream is left to choose it.
Settings settings_of(const ModelOptions& model);

}  // namespace ommat
