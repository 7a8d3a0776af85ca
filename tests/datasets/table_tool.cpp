// table_tool LOCATION [COLUMN...] prints a table as JSON lines: what is known of the whole, then each row.
// With columns given, they are the likely ones, and only they are printed.
#include <iostream>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "datasets/table.h"
#include "storage/store.h"

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): anything but an Error should crash the test.
  using namespace ommat;
  try {
    const std::vector<std::string> wanted(words + 2, words + count);
    const auto table = open_table(open_source(words[1]), shown_location(words[1]), {.likely_columns = wanted});
    std::vector<std::size_t> shown(wanted.empty() ? table->columns().size() : wanted.size());
    for (std::size_t i = 0; i < shown.size(); ++i) shown[i] = wanted.empty() ? i : table->column(wanted[i]);
    std::cout << Json{{"columns", table->columns()}, {"count", table->row_count()}, {"notes", table->notes()}} << '\n';
    for (TableRow row; table->next(row);) {
      Json line = Json::array({row.line});
      for (const std::size_t column : shown) line.push_back(row.cells.at(column) ? Json(*row.cells[column]) : Json());
      std::cout << line << '\n';
    }
    return 0;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return error.fault() == Fault::failure ? 1 : 2;
  }
}
