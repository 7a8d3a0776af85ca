#pragma once

#include <map>
#include <optional>
#include <string>

#include "backends/open_backend.h"

// What a job needs to know of its model, on the command line or in Python.
namespace ommat {

inline constexpr std::size_t kMaxInFlight = 1024;

// The items to keep in flight: `given`, or what keeps this kind of backend busy.
std::size_t job_window(const ModelOptions& model, std::optional<std::size_t> given);

// Leave an upstream room for the whole window.
BackendOptions job_backend_options(const ModelOptions& model, std::size_t window);

// The options that shape answers, by their flags. An upstream's own choice of model is known only from `backend`.
std::map<std::string, std::string> settings_of(const ModelOptions& model, const Backend* backend = nullptr);

}  // namespace ommat
