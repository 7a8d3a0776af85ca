#include "sources/table_columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

namespace ommat {
namespace {

std::vector<std::string> numbered_where_shared(const std::vector<std::string>& names) {
  const std::multiset<std::string> all(names.begin(), names.end());
  std::map<std::string, int> numbers;
  std::vector<std::string> distinct;
  distinct.reserve(names.size());
  for (const std::string& name : names) {
    const bool is_shared = std::next(all.lower_bound(name)) != all.upper_bound(name);
    distinct.push_back(name);
    while (is_shared && all.contains(distinct.back())) distinct.back() = fmt::format("{}_{}", name, ++numbers[name]);
  }
  return distinct;
}

OutputColumn::Type output_type_of(CellType type) {
  using Type = OutputColumn::Type;
  if (type == CellType::integer) return Type::integer;
  if (type == CellType::real) return Type::real;
  if (type == CellType::json) return Type::json;
  return type == CellType::boolean ? Type::boolean : Type::text;
}

}  // namespace

std::vector<std::string> RowReader::references(const TableRow& row) const {
  std::vector<std::string> all;
  for (const std::size_t column : media_columns) {
    if (const std::optional<std::string>& cell = row.cells[column]) {
      std::ranges::move(references_in(*cell), std::back_inserter(all));
    }
  }
  return all;
}

ItemFields RowReader::fields(const TableRow& row) const {
  ItemFields values;
  for (const auto& [name, column] : field_columns) {
    if (const std::optional<std::string>& cell = row.cells[column]) values[name] = *cell;
  }
  return values;
}

void TableColumns::set_media(const Table& table, const std::vector<std::size_t>& columns) {
  media_.clear();
  for (const std::size_t column : columns) media_.push_back(table.columns()[column]);
}

bool TableColumns::has_media_in(const Table& table) const {
  const auto is_there = [&table](const std::string& name) { return table.find_column(name).has_value(); };
  return !media_.empty() && std::ranges::all_of(media_, is_there);
}

void TableColumns::add(const Table& table) {
  const std::vector<std::string> earlier = names_;
  const std::size_t earlier_kept = kept_.size();
  const std::vector<std::string> distinct = numbered_where_shared(table.columns());
  const bool is_results = media_.size() == 1 && media_.front() == path_column_of_results(table);
  for (std::size_t column = 0; column < distinct.size(); ++column) {
    const std::string& name = table.columns()[column];
    const OutputColumn::Type type = output_type_of(table.type_of(column));
    if (const std::vector<std::size_t> known = matching_columns(earlier, name, NameMatch::close); !known.empty()) {
      const std::span<OutputColumn> before = std::span(kept_).first(earlier_kept);
      const auto kept = std::ranges::find(before, earlier[known.front()], &OutputColumn::name);
      if (kept != before.end() && kept->type != type) kept->type = OutputColumn::Type::text;
      continue;
    }
    names_.push_back(name);
    if (std::ranges::count(media_, name) > 0 || (is_results && name == "id")) continue;
    if (table.type_of(column) == CellType::binary) {
      binary_.push_back(name);
    } else {
      kept_.push_back({distinct[column], type});
    }
  }
}

bool TableColumns::covers(const Table& table) const {
  TableColumns wider = *this;
  wider.add(table);
  return wider.names_ == names_ && std::ranges::equal(wider.kept_, kept_, {}, &OutputColumn::type, &OutputColumn::type);
}

RowReader TableColumns::reader(const Table& table, const std::vector<std::string>& fields) const {
  RowReader reader;
  for (const std::string& name : media_) reader.media_columns.push_back(table.column(name));
  const std::vector<std::string> distinct = numbered_where_shared(table.columns());
  for (const std::string& field : fields) {
    const auto exact = std::ranges::find(distinct, field);
    const std::optional<std::size_t> column =
        exact != distinct.end() ? static_cast<std::size_t>(exact - distinct.begin()) : table.find_column(field);
    if (column) reader.field_columns.emplace_back(field, *column);
  }
  return reader;
}

}  // namespace ommat
