#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "sources/source.h"
#include "tables/row_writer.h"

namespace ommat {

// `name`, with "item_" before it if one of the `earlier` columns has it. A schema's property keeps a name such as
// `path`, since users' programs rely on that.
std::string unclaimed_column_name(std::string name, const std::vector<OutputColumn>& earlier);

// The last columns of a job's table: `path`, and the source's own.
class SourceColumns {
 public:
  // A name gets "source_" before it if one of the table's `earlier` columns has it, or if it `is_reserved` in lower
  // case. `source` must outlive this.
  SourceColumns(const Source& source, const std::vector<OutputColumn>& earlier,
                const std::function<bool(std::string_view)>& is_reserved);

  [[nodiscard]] const std::vector<OutputColumn>& columns() const { return columns_; }

  // The item must have been listed with the source's kept_columns() among its fields.
  void add_cells(const JobItem& item, OutputRow& row) const;

 private:
  const Source& source_;
  std::vector<OutputColumn> columns_;
};

}  // namespace ommat
