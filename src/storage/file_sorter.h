#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/descriptor.h"
#include "storage/store.h"

namespace ommat {

// An external merge sort of files, by the bytes of their paths. Each full batch is spilled to a temporary file.
class FileSorter {
 public:
  explicit FileSorter(std::size_t batch_size = 32768) : batch_size_(batch_size) {}

  void add(FileInfo file);
  // Call it once. False if `visit` ended it.
  bool drain(const Store::Visitor& visit);

 private:
  void spill();

  std::size_t batch_size_;
  std::vector<FileInfo> batch_;
  std::unique_ptr<Descriptor> spilled_;
  std::vector<ByteRange> runs_;  // of spilled_, each one sorted
};

}  // namespace ommat
