#include "lerobot/episode.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace ommat {

void CameraFrames::visit(std::span<const std::int64_t>, const OnFrame&, const std::stop_token&) const {
  throw std::logic_error("only a video has frames to visit");
}

void CameraFrames::convert(const VideoFrame&, Size, std::uint8_t*) const {
  throw std::logic_error("only a video has frames to convert");
}

const Column* Episode::find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Column::name);
  return found == columns.end() ? nullptr : &*found;
}

std::int64_t Episode::integer(std::string_view name, std::int64_t row) const {
  const Column* column = find(name);
  if (column == nullptr || column->dtype != Dtype::int64 || row < 0 || row >= length()) {
    throw std::out_of_range("the episode has no such integer");
  }
  std::int64_t value = 0;
  std::memcpy(&value, column->numbers.data() + static_cast<std::size_t>(row) * column->row_bytes(), sizeof value);
  return value;
}

}  // namespace ommat
