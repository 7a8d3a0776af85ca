#include "sources/source_columns.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "base/unicode.h"

namespace ommat {
namespace {

// A table gives its cells as text. This gives them their type back.
OutputCell typed_cell(const std::string& text, OutputColumn::Type type) {
  using Type = OutputColumn::Type;
  if (type == Type::integer) return cell_or_null(ascii::to_number<std::int64_t>(text));
  if (type == Type::real) return cell_or_null(ascii::to_number<double>(text));
  if (type == Type::boolean) return text == "true" || text == "false" ? OutputCell(text == "true") : OutputCell();
  return type == Type::json && !is_json(text) ? to_text(Json(text)) : repair_utf8(text);
}

}  // namespace

std::string unclaimed_column_name(std::string name, const std::vector<OutputColumn>& earlier) {
  const auto has_name = [&name](const OutputColumn& column) { return ascii::lower(column.name) == name; };
  while (std::ranges::any_of(earlier, has_name)) name.insert(0, "item_");
  return name;
}

SourceColumns::SourceColumns(const Source& source, const std::vector<OutputColumn>& earlier,
                             const std::function<bool(std::string_view)>& is_reserved)
    : source_(source), columns_{{unclaimed_column_name("path", earlier)}} {
  std::set<std::string> used = {"path", "item_path", columns_.front().name};
  for (const OutputColumn& column : earlier) used.insert(ascii::lower(column.name));  // SQL ignores case
  for (OutputColumn column : source_.kept_columns()) {
    while (is_reserved(ascii::lower(column.name)) || !used.insert(ascii::lower(column.name)).second) {
      column.name.insert(0, "source_");
    }
    column.name = repair_utf8(column.name);
    columns_.push_back(std::move(column));
  }
}

void SourceColumns::add_cells(const JobItem& item, OutputRow& row) const {
  OutputCell& cell = row.emplace_back();
  if (const std::optional<std::string> path = source_.path_of(item)) cell = repair_utf8(*path);
  for (const OutputColumn& column : source_.kept_columns()) {
    const auto value = item.fields.find(column.name);
    row.push_back(value == item.fields.end() ? OutputCell() : typed_cell(value->second, column.type));
  }
}

}  // namespace ommat
