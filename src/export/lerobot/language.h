#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tables/parquet_output.h"

namespace ommat {

inline constexpr const char* kPersistentLanguage = "language_persistent";
inline constexpr const char* kLanguageEvents = "language_events";

// What the robot does from `start` until the next one starts.
struct Subtask {
  double start = 0;  // in seconds, on the clock of the source's rows
  std::string text;
};

// An episode's times, row by row.
struct EpisodeClock {
  std::span<const double> source;
  std::vector<double> exported;  // each is a float32
  bool is_changed = false;
};

ArrowType language_type(std::string_view column);

// `stored` has each row's list as JSON text. `subtasks`, if there are any, take the place of those in it.
ArrowArray language_column(std::string_view column, std::span<const std::string> stored, const EpisodeClock& clock,
                           std::span<const Subtask> subtasks, std::string_view where);

}  // namespace ommat
