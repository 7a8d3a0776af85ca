#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "label/labeller.h"

// Runs of one answer in a job by frame with choices. They come from the journal alone, and follow corrections.
namespace ommat {

struct Span {
  std::string source;  // as recording_of() names it
  std::optional<std::int64_t> episode_index;
  std::optional<std::string> camera;
  std::size_t prompt = 0;
  std::string answer;
  double start = 0;  // on the clock of the items' timestamps: when the answer was first given
  double end = 0;
  bool is_start_vague = false;  // the answer changed at some time before it, and perhaps over a second
};

bool has_spans(const Labeller& labeller);

// Recording by recording, prompt by prompt, and in the order of time. A frame without an answer leaves a gap.
void for_each_span(const Labeller& labeller, const Journal& journal, const std::function<void(const Span&)>& visit);

// The next round of questions that narrow the boundaries. It is empty once all are within a second, or cannot be.
std::vector<JobItem> boundary_questions(const Labeller& labeller, const Journal& journal);

}  // namespace ommat
