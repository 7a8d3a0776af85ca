#include "export/lerobot/language.h"

#include <arrow/array.h>
#include <arrow/extension/json.h>
#include <arrow/type.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"

namespace ommat {
namespace {

ArrowType entry_list_type(std::string_view column, const ArrowType& tool_call) {
  arrow::FieldVector fields;
  for (const char* name : {"role", "content", "style"}) fields.push_back(arrow::field(name, arrow::utf8()));
  if (column == kPersistentLanguage) fields.push_back(arrow::field("timestamp", arrow::float32()));
  fields.push_back(arrow::field("camera", arrow::utf8()));
  fields.push_back(arrow::field("tool_calls", arrow::list(tool_call)));
  return arrow::list(arrow::struct_(fields));
}

// LeRobot compares an entry's time with a row's exactly, so it must be that of the first row for which it holds.
double exported_time(const EpisodeClock& clock, double seconds) {
  constexpr double kRounding = 1e-4;
  const auto row = std::ranges::lower_bound(clock.source, seconds - kRounding);
  if (row == clock.source.end()) return clock.exported.back() + seconds - clock.source.back();
  return clock.exported[static_cast<std::size_t>(row - clock.source.begin())];
}

void turn_into_text(Json& value) {
  if (!value.is_null()) value = unquoted_text(value);
}

Json stored_entries(std::string_view column, const std::string& text, const EpisodeClock& clock,
                    std::string_view where) {
  Json entries = parse_json(text, where);
  if (entries.is_null()) return Json::array();
  const auto is_entry = [column](const Json& entry) {
    return entry.is_object() && (column != kPersistentLanguage || entry.value("timestamp", Json()).is_number());
  };
  if (!entries.is_array() || !std::ranges::all_of(entries, is_entry)) {
    throw bad_input("{}: '{}' holds no list of LeRobot's language entries; fix it, or leave the episode out", where,
                    column);
  }
  for (Json& entry : entries) {
    for (const char* name : {"role", "content", "style", "camera"}) turn_into_text(entry[name]);
    std::ranges::for_each(entry["tool_calls"], turn_into_text);
    if (clock.is_changed && column == kPersistentLanguage) {
      entry["timestamp"] = exported_time(clock, entry["timestamp"].get<double>());
    }
  }
  return entries;
}

void replace_subtasks(Json& entries, const EpisodeClock& clock, std::span<const Subtask> subtasks) {
  auto& list = entries.get_ref<Json::array_t&>();
  std::erase_if(list, [](const Json& entry) { return entry.at("style") == "subtask"; });
  for (const Subtask& subtask : subtasks) {
    list.push_back({{"role", "assistant"},
                    {"content", subtask.text},
                    {"style", "subtask"},
                    {"timestamp", exported_time(clock, subtask.start)}});
  }
  std::ranges::stable_sort(list, {}, [](const Json& entry) { return entry.at("timestamp").get<double>(); });
}

}  // namespace

ArrowType language_type(std::string_view column) { return entry_list_type(column, arrow::extension::json()); }

ArrowArray language_column(std::string_view column, std::span<const std::string> stored, const EpisodeClock& clock,
                           std::span<const Subtask> subtasks, std::string_view where) {
  ColumnBuilder rows(entry_list_type(column, arrow::utf8()));
  Json entries;
  for (std::size_t row = 0; row < stored.size(); ++row) {
    if (row == 0 || stored[row] != stored[row - 1]) {
      entries = stored_entries(column, stored[row], clock, where);
      if (!subtasks.empty() && column == kPersistentLanguage) replace_subtasks(entries, clock, subtasks);
    }
    rows.add(entries);
  }
  return value_of(rows.take()->View(language_type(column)));
}

}  // namespace ommat
