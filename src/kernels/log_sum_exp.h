#pragma once

#include <span>

namespace ommat {

// The sampler's log_sum_exp within 1e-6, for callers that need it of many rows a step. NaN if any logit is.
double vector_log_sum_exp(std::span<const float> logits);

}  // namespace ommat
