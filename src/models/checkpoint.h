#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "kernels/tensor.h"
#include "models/safetensors.h"

namespace ommat {

// The tensors of a model's folder, in one safetensors file or several, mapped and not read.
class Checkpoint {
 public:
  explicit Checkpoint(const std::filesystem::path& folder);

  [[nodiscard]] bool has(std::string_view name) const { return tensors_.contains(name); }

  // A matrix with a row for each index of the first dimension; a vector is one row.
  [[nodiscard]] Tensor require(std::string_view name, const Shape& wanted) const;

  // Lets the system take back a tensor's memory until it is read again.
  void release(const Tensor& tensor) const;

 private:
  void add_file(const std::filesystem::path& file);

  std::string folder_;
  std::vector<MappedFile> files_;
  StoredTensors tensors_;
};

}  // namespace ommat
