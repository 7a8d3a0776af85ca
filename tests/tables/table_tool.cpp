// Reads many tables in one process, which starts slowly. Each line of standard input is a JSON array of a location and
// columns, and gets one line of JSON. With columns given, they are the likely ones, and only they are printed.
#include <iostream>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "storage/store.h"
#include "tables/table.h"

namespace ommat {
namespace {

Json whole_table(const std::string& location, const std::vector<std::string>& wanted) {
  const auto table = open_table(open_source(location), shown_location(location), {.likely_columns = wanted});
  std::vector<std::size_t> shown(wanted.empty() ? table->columns().size() : wanted.size());
  for (std::size_t i = 0; i < shown.size(); ++i) shown[i] = wanted.empty() ? i : table->column(wanted[i]);
  Json rows = Json::array();
  for (TableRow row; table->next(row);) {
    Json line = Json::array({row.line});
    for (const std::size_t column : shown) line.push_back(row.cells.at(column) ? Json(*row.cells[column]) : Json());
    rows.push_back(std::move(line));
  }
  return {{"columns", table->columns()}, {"count", table->row_count()}, {"notes", table->notes()}, {"rows", rows}};
}

}  // namespace
}  // namespace ommat

int main() {  // NOLINT(bugprone-exception-escape): anything but bad input should crash the test.
  using namespace ommat;
  for (std::string line; std::getline(std::cin, line);) {
    const auto words = parse_json(line, "the request").get<std::vector<std::string>>();
    try {
      std::cout << whole_table(words.at(0), {words.begin() + 1, words.end()}) << '\n' << std::flush;
    } catch (const Error& error) {
      if (error.fault() != Fault::bad_input) throw;
      std::cout << to_text({{"error", error.what()}}) << '\n' << std::flush;
    }
  }
}
