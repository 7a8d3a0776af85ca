#include "models/checkpoint.h"

#include <set>

#include "base/json.h"
#include "models/config.h"

namespace ommat {
namespace {

std::string to_string(const Shape& shape) { return to_text(Json(shape)); }

std::set<std::string> shards_in(const Config& index) {
  const Config map = index.section("weight_map");
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : map.json().items()) {
    if (!shard.is_string() || shard.get_ref<const std::string&>().find('/') != std::string::npos) {
      throw map.wrong(tensor, "must name a file in the same folder");
    }
    shards.insert(shard);
  }
  if (shards.empty()) throw index.wrong("weight_map", "must say which file holds each tensor");
  return shards;
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& folder) : folder_(folder.string()) {
  const std::filesystem::path whole = folder / "model.safetensors";
  const std::filesystem::path index = folder / "model.safetensors.index.json";
  if (std::filesystem::exists(whole)) {
    add_file(whole);
  } else if (std::filesystem::exists(index)) {
    for (const std::string& shard : shards_in(Config::read(index))) {
      if (!std::filesystem::exists(folder / shard)) {
        throw bad_input("{}: the shard {} is missing, though {} names it; copy or download it again", folder_, shard,
                        index.filename().string());
      }
      add_file(folder / shard);
    }
  } else {
    throw bad_input(
        "{}: has neither model.safetensors nor model.safetensors.index.json; ommat reads weights only from "
        "safetensors files, not from .bin, .gguf or .onnx",
        folder_);
  }
}

void Checkpoint::add_file(const std::filesystem::path& file) {
  tensors_.merge(index_safetensors(files_.emplace_back(file).bytes(), file.string()));
}

Tensor Checkpoint::require(std::string_view name, const Shape& wanted) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) throw bad_input("{}: has no tensor '{}'; is a shard missing?", folder_, name);
  const auto& [dtype, shape, data] = found->second;
  if (dtype != "F32" && dtype != "F16" && dtype != "BF16") {
    throw bad_input("{}: '{}' is stored as {:.20}, but ommat reads F32, F16 and BF16; use the unquantised checkpoint",
                    folder_, name, dtype);
  }
  if (shape != wanted) {
    throw bad_input("{}: '{}' is {:.100}, but config.json implies {}; are both from one model?", folder_, name,
                    to_string(shape), to_string(wanted));
  }

  const NumberType type = dtype == "F32" ? NumberType::f32 : dtype == "F16" ? NumberType::f16 : NumberType::bf16;
  // Dividing cannot overflow, as multiplying the shape out could.
  std::size_t left = data.size();
  for (const std::size_t extent : shape) left = extent != 0 && left % extent == 0 ? left / extent : 0;
  if (left != size_of(type)) {
    throw bad_input("{}: '{}' has {} bytes, which is not {} of {}; delete the file and download it again", folder_,
                    name, data.size(), to_string(shape), dtype);
  }
  const std::size_t rows = shape.size() > 1 ? shape.front() : 1;
  return {type, data.data(), rows, data.size() / size_of(type) / rows};
}

void Checkpoint::release(const Tensor& tensor) const {
  for (const MappedFile& file : files_) {
    const ByteView all = file.bytes();
    if (std::less_equal()(all.data(), tensor.data) && std::less()(tensor.data, all.data() + all.size())) {
      file.release({tensor.data, tensor.size_in_bytes()});
    }
  }
}

}  // namespace ommat
