#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/byte_source.h"

namespace ommat {

struct VectorRow {
  std::string_view id;
  std::span<const float> vector;    // empty for an item that failed
  std::optional<double> timestamp;  // of a frame
};

using VectorVisitor = std::function<void(const VectorRow&)>;

// Visits each row of a Parquet file, in flat memory. Returns the footer's keys and values.
std::map<std::string, std::string> read_vector_file(SharedSource file, const std::string& name,
                                                    const VectorVisitor& visit);

}  // namespace ommat
