#pragma once

#include <functional>
#include <vector>

#include "sources/source.h"
#include "tables/row_writer.h"

namespace ommat {

// The first columns of a job's table, which say what item a row is about.
class IdColumns {
 public:
  explicit IdColumns(const Source& source);

  [[nodiscard]] const std::vector<OutputColumn>& columns() const { return columns_; }
  [[nodiscard]] OutputRow row(const JobItem& item) const;

 private:
  std::vector<OutputColumn> columns_;
  std::vector<std::function<OutputCell(const JobItem&)>> cells_;
};

}  // namespace ommat
