#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lerobot/column.h"

namespace arrow {
class Table;
}

namespace ommat {

// A column whose rows are numbers, or arrays of one shape. Missing numbers are NaN.
struct StoredNumbers {
  RowShape shape;
  std::vector<double> values;
};

// Decoded rows of a Parquet file. Copies and slices share their memory. Each reader gives nothing if the column is
// absent or of another kind.
class RowBlock {
 public:
  explicit RowBlock(std::shared_ptr<arrow::Table> table) : table_(std::move(table)) {}

  // Of one file, and at least one.
  static RowBlock join(std::span<const RowBlock> blocks);
  [[nodiscard]] RowBlock slice(std::int64_t first, std::int64_t count) const;

  [[nodiscard]] std::int64_t rows() const;
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool has(const std::string& name) const;

  // What lies inside any lists, by NumPy's name where it has one: "float64", "bool", "string".
  [[nodiscard]] std::string element_type(const std::string& name) const;

  [[nodiscard]] std::optional<StoredNumbers> numbers(const std::string& name) const;
  // The same for one number a row.
  [[nodiscard]] std::optional<std::vector<double>> scalars(const std::string& name) const;
  // For a column of integers with none missing, which a double may not hold.
  [[nodiscard]] std::optional<std::vector<std::int64_t>> integers(const std::string& name) const;
  // For text or bytes with none missing.
  [[nodiscard]] std::optional<std::vector<std::string>> strings(const std::string& name) const;
  // For bytes, or a struct with `bytes`. A missing one is empty.
  [[nodiscard]] std::optional<std::vector<std::string>> files(const std::string& name) const;
  // Any column that is there. Bytes become hexadecimal, and numbers that are not finite null.
  [[nodiscard]] std::vector<std::string> json(const std::string& name) const;

  [[nodiscard]] std::size_t memory_bytes() const;

 private:
  std::shared_ptr<arrow::Table> table_;
};

}  // namespace ommat
