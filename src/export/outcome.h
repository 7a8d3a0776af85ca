#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ommat {

// Why an item or an episode is not in an export. Each counts under the first reason that holds.
enum class Omission {
  not_chosen,
  not_asked,
  pending,
  failed,
  changed,
  missing,
  other_answer,
  low_probability,
  duplicate,
  empty_answer,
  not_a_picture,
  no_rows,
  unreadable,
};

// What an export holds and lacks.
struct ExportOutcome {
  struct Omitted {
    std::int64_t count = 0;
    std::string example;
  };

  std::string_view unit = "item";  // or "episode"
  std::int64_t exported = 0;
  std::string contents;  // "in 3 classes"
  std::map<Omission, Omitted> left_out;
  std::vector<std::string> notes;  // what was converted or assumed

  void leave_out(Omission reason, std::string_view example);

  // "left out 3 items that ...", for one of the reasons in `left_out` or for each.
  [[nodiscard]] std::string line_on(Omission reason) const;
  [[nodiscard]] std::vector<std::string> omissions() const;

  // Whether something that was asked for and has an answer could not be had from the source.
  [[nodiscard]] bool has_losses() const;

  [[nodiscard]] std::string summary(const std::string& to) const;
};

// A reason's key in JSON and Python.
std::string_view name_of(Omission reason);

}  // namespace ommat
