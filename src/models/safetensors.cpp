#include "models/safetensors.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/json.h"

namespace ommat {
namespace {

Error damaged(std::string_view name, std::string_view cause) {
  return bad_input("{}: {}; delete the file and download it again", name, cause);
}

bool is_list_of_sizes(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  return list != entry.end() && list->is_array() && std::ranges::all_of(*list, &Json::is_number_unsigned);
}

StoredTensor read_entry(const std::string& tensor, const Json& entry, ByteView data, std::string_view name) {
  if (!is_list_of_sizes(entry, "shape") || !is_list_of_sizes(entry, "data_offsets") ||
      entry["data_offsets"].size() != 2 || entry["data_offsets"][0] > entry["data_offsets"][1] ||
      !entry.contains("dtype") || !entry["dtype"].is_string()) {
    throw damaged(name, fmt::format("the header's entry for '{:.100}' is malformed", tensor));
  }
  const std::uint64_t begin = entry["data_offsets"][0];
  const std::uint64_t end = entry["data_offsets"][1];
  if (end > data.size()) {
    throw damaged(name, fmt::format("is truncated: '{:.100}' ends at byte {} of the data, which has only {}", tensor,
                                    end, data.size()));
  }
  return {entry["dtype"], entry["shape"], data.subspan(begin, end - begin)};
}

}  // namespace

StoredTensors index_safetensors(ByteView file, std::string_view name) {
  if (as_text(file).starts_with("version https://git-lfs")) {
    throw bad_input("{}: is a Git LFS pointer and not the weights; run 'git lfs pull' in its folder", name);
  }
  std::uint64_t header_size = 0;
  if (file.size() <= sizeof header_size) throw damaged(name, fmt::format("is truncated to {} bytes", file.size()));
  std::memcpy(&header_size, file.data(), sizeof header_size);
  file = file.subspan(sizeof header_size);
  if (header_size > kMaxSafetensorsHeader || file[0] != '{') throw damaged(name, "is not a safetensors file");
  if (header_size > file.size()) throw damaged(name, "is truncated inside its header");

  const Json header = parse_json(as_text(file.first(header_size)), fmt::format("the header of {}", name));
  StoredTensors tensors;
  for (const auto& [tensor, entry] : header.items()) {
    if (tensor != "__metadata__") tensors.emplace(tensor, read_entry(tensor, entry, file.subspan(header_size), name));
  }
  return tensors;
}

}  // namespace ommat
