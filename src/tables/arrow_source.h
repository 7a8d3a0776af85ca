#pragma once

#include <memory>

#include "base/byte_source.h"

namespace arrow::io {
class RandomAccessFile;
}

namespace ommat {

// Lets Arrow read `source`, on the caller's thread. What the source throws passes through Arrow as it is, so that an
// interruption or a network failure is not mistaken for a damaged file.
std::shared_ptr<arrow::io::RandomAccessFile> arrow_file(SharedSource source);

}  // namespace ommat
