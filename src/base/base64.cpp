#include "base/base64.h"

#include <simdutf.h>

namespace ommat {

std::string to_base64(ByteView bytes, std::string prefix) {
  const std::size_t start = prefix.size();
  prefix.resize(start + base64_bytes(bytes.size()));
  simdutf::binary_to_base64(reinterpret_cast<const char*>(bytes.data()), bytes.size(), prefix.data() + start);
  return prefix;
}

}  // namespace ommat
