#pragma once

#include <cstddef>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "backends/open_backend.h"
#include "base/request.h"
#include "cli/commands.h"
#include "policy/capacity.h"

namespace ommat {

Command add_plan_capacity(CLI::App& plan);

// The request that is timed.
struct RateTrial {
  ModelOptions model;
  std::vector<std::string> images;  // with none, a picture of noise
  std::string prompt = "Describe this in detail.";
  Detail detail = Detail::automatic;
  std::size_t answer_tokens = 32;
  double seconds = 5;  // rounds of requests run until this has passed
};

struct MeasuredRate {
  Decimal tokens_per_second;   // prompt and answer together, rounded down
  Decimal tokens_per_request;  // the mean, rounded up
  std::string method;          // for users to read
};

MeasuredRate measure_rate(const RateTrial& trial, const std::stop_token& stop);

}  // namespace ommat
