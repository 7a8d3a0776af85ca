#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "label/labeller.h"

namespace ommat {

inline constexpr const char* kSpansFile = "spans.parquet";

// What the closing messages report about a job's spans.
struct SpanTally {
  std::vector<std::string> lines;     // the first few, as "walk.mp4  3:30-4:12  rain"
  std::optional<std::string> notice;  // about the boundaries that are not narrowed
};

// Writes spans.parquet, if the job has_spans().
SpanTally write_spans(const Labeller& labeller, const Journal& journal, const std::filesystem::path& out);

}  // namespace ommat
