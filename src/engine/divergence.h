#pragma once

#include <span>
#include <stop_token>
#include <vector>

#include "base/backend.h"

namespace ommat {

// The mean KL divergence from `f32`, a token, that `fast` is held to.
inline constexpr double kDivergenceBound = 0.0025;

// An answer, with the logits that each of its tokens was chosen from.
struct Transcript {
  std::vector<std::vector<float>> logits;
  std::vector<TokenId> tokens;
  Finished end;
};

// Runs the requests together on a local backend. With `scripts`, each is teacher-forced with its script's tokens.
std::vector<Transcript> transcribe(Backend& backend, std::span<const Request> requests,
                                   std::span<const Transcript> scripts, const std::stop_token& stop = {});

struct Divergence {
  std::size_t tokens = 0;
  std::size_t same_top_token = 0;
  double mean_kl = 0;  // over the whole vocabulary; NaN if a logit is

  [[nodiscard]] bool is_within_bound() const { return mean_kl <= kDivergenceBound; }
};

// `forced` was teacher-forced with the tokens of `exact`.
Divergence divergence_of(std::span<const Transcript> exact, std::span<const Transcript> forced);

}  // namespace ommat
