#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/embedder.h"
#include "journal/journal.h"

namespace ommat {

// A label that counts as true.
struct KnownLabel {
  std::int64_t position = 0;  // in the job's journal
  std::size_t choice = 0;
};

// Answers a labelling job's items again from a person's checks, the job's own answers and the embeddings in its folder.
// Any number of threads may call it.
class Relearner {
 public:
  using Visitor = std::function<void(std::int64_t position, std::span<const float> probabilities)>;

  // Nothing if `out` has no embeddings or there are no choices. `choices` are those of prompt number `prompt`.
  // `embedder` is called only for a job that never compared its choices with the embeddings, and only once for the
  // folder; if it is empty, such a job does without zero-shot answers.
  static std::unique_ptr<Relearner> open(const std::filesystem::path& out, Journal& journal,
                                         const std::vector<std::string>& choices, std::size_t prompt,
                                         const std::function<Embedder&()>& embedder, const std::stop_token& stop);
  ~Relearner();

  // The items that have an embedding of their present content.
  [[nodiscard]] std::size_t covered() const;

  // Visits each of those, in order, checked ones too. It visits none, and returns false, unless
  // cross-validation on the checks shows the new answers to be better than the job's own.
  bool answer(std::span<const KnownLabel> checks, const Visitor& visit) const;

  // Of labels that a set came with, the positions of those that the others and the zero-shot answers contradict, with
  // the likeliest wrong first.
  [[nodiscard]] std::vector<std::int64_t> suspects(std::span<const KnownLabel> labels) const;

 private:
  struct State;

  explicit Relearner(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace ommat
