#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/units.h"

namespace ommat {

using Shape = std::vector<std::size_t>;

struct StoredTensor {
  std::string dtype;
  Shape shape;
  ByteView data;  // within the file, but not yet checked against the shape
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

inline constexpr std::uint64_t kMaxSafetensorsHeader = 16 * kMiB;

// Reads a safetensors file's header. `name` says in an error whose bytes they are.
StoredTensors index_safetensors(ByteView file, std::string_view name);

}  // namespace ommat
