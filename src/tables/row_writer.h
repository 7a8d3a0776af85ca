#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json_fwd.h"

namespace ommat {

struct OutputColumn {
  enum class Type { text, json, integer, real, boolean, reals, vector };

  std::string name;
  Type type = Type::text;
  std::vector<std::string> members;  // the names of `reals`
  std::size_t size = 0;              // of a `vector`, which only Parquet takes
};

// Null, or what its column's type says.
using OutputCell =
    std::variant<std::monostate, std::string, std::int64_t, double, bool, std::vector<double>, std::vector<float>>;
using OutputRow = std::vector<OutputCell>;

template <typename Value>
OutputCell cell_or_null(const std::optional<Value>& value) {
  return value ? OutputCell(*value) : OutputCell();
}

// `reals` become an object. A cell of the type `json` stays its text.
Json json_of(const OutputColumn& column, const OutputCell& cell);

// Writes a table in constant memory. finish() replaces the file atomically; without it, the file is untouched.
class RowWriter {
 public:
  virtual ~RowWriter() = default;

  virtual void add(const OutputRow& row) = 0;
  virtual void finish() = 0;
};

// `unfinished` counts the items that have no row yet, and goes into the file's metadata, as does `metadata`.
std::unique_ptr<RowWriter> open_parquet_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns,
                                               std::int64_t unfinished,
                                               const std::map<std::string, std::string>& metadata = {});
std::unique_ptr<RowWriter> open_csv_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns);
std::unique_ptr<RowWriter> open_json_lines_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns);

}  // namespace ommat
