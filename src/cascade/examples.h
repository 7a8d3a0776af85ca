#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "embeddings/embeddings.h"
#include "policy/learner.h"
#include "sources/source.h"

namespace ommat {

// The labelled pictures of --examples: class folders, or a table as `eval` reads it.
class LabelledExamples {
 public:
  struct Embedded {
    JobItem item;
    std::uint64_t key = 0;  // a hash of its id
    std::size_t choice = 0;
    Embedding vector;
  };

  // Without `choices` they are the examples' own labels. Throws for a label that is no choice.
  LabelledExamples(const std::string& location, const std::optional<std::string>& label_column,
                   const std::vector<std::string>& choices, const std::stop_token& stop);

  [[nodiscard]] const Source& source() const { return *source_; }
  [[nodiscard]] const std::vector<std::string>& choices() const { return choices_; }
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

  // It changes when a picture or a label does.
  [[nodiscard]] std::string digest() const;

  // Keeps the vectors in `options.plan.out`. Throws if an example cannot be embedded.
  [[nodiscard]] std::vector<Embedded> embed(EmbedOptions options, const std::stop_token& stop) const;

 private:
  std::unique_ptr<Source> source_;
  std::vector<std::string> choices_;
  std::vector<Embedded> examples_;  // without their vectors
  std::vector<std::string> notes_;
};

}  // namespace ommat
