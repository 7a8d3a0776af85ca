#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lerobot/episode.h"
#include "lerobot/metadata.h"
#include "lerobot/row_block.h"
#include "tables/parquet_output.h"

namespace ommat {

// A column of the exported rows, in a form that LeRobot can turn into an item.
struct DataColumn {
  enum class Kind {
    counter,  // `timestamp` and the four indices, which are made anew
    numbers,
    text,
    bytes,      // become base64
    structure,  // becomes JSON text
    picture,
    language,
    answer,
  };

  std::string name;
  Kind kind = Kind::numbers;
  std::string dtype;  // as info.json has it
  RowShape shape;     // of numbers; empty for a scalar

  [[nodiscard]] ArrowType type() const;
};

// The source's columns, by its metadata and its first episode.
std::vector<DataColumn> plan_columns(const Metadata& meta, const RowBlock& rows, const Episode& episode);

// One episode's values in a column of the source. `where` names the episode in an error.
ArrowArray copy_column(const DataColumn& column, const RowBlock& rows, std::string_view where);

// Throws unless each of the values fits the column's type.
ArrowArray number_column(const DataColumn& column, const std::vector<double>& values, std::string_view where);

// Those of a column of numbers, row after row.
std::vector<double> flat_numbers(ArrowArray column);

}  // namespace ommat
