#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/image.h"
#include "lerobot/column.h"
#include "lerobot/dataset.h"

namespace ommat {

class Episode;
class VideoFrame;

inline constexpr std::size_t kMaxDeltaSteps = 4096;  // of one key
inline constexpr int kMaxResizeSide = 8192;

struct ItemOptions {
  std::map<std::string, std::vector<double>> delta_timestamps;  // seconds, each a multiple of 1 / fps
  std::optional<Size> resize;
};

// One value of an item, which owns its memory, so that NumPy can take it over. Strings have the shape {} or {steps}.
struct ItemField {
  std::string name;
  Dtype dtype = Dtype::float32;
  RowShape shape;
  std::unique_ptr<std::uint8_t[]> numbers;
  std::vector<std::string> strings;
};

struct Item {
  std::int64_t row = 0;
  std::vector<ItemField> fields;  // the cameras first, as in Dataset::cameras()
};

// Makes the items that LeRobotDataset gives, with uint8 cameras. Any number of threads may use it at once.
class ItemMaker {
 public:
  // Checks the options. Keeps no reference to the dataset.
  ItemMaker(const Dataset& dataset, const ItemOptions& options);

  // All but the cameras' pixels, which have no memory yet. It costs microseconds.
  [[nodiscard]] Item begin(const Episode& episode, std::int64_t row) const;

  // Decodes one camera straight into items of one episode, in one pass. Other threads may fill their other cameras.
  void fill(const Episode& episode, std::size_t camera, std::span<Item* const> items) const;

  // The row that each of a camera's steps shows, in an episode of `length` rows.
  [[nodiscard]] std::vector<std::int64_t> rows_of(std::size_t camera, std::int64_t row, std::int64_t length) const;

  // fill() for one item, from frames that are decoded already: one for each of rows_of().
  void fill_from(const Episode& episode, std::size_t camera, Item& item,
                 std::span<const VideoFrame* const> frames) const;

  // Both steps, for one row.
  [[nodiscard]] Item make(const Episode& episode, std::int64_t row) const;

  // The pixels that one item holds, by the cameras' declared sizes.
  [[nodiscard]] std::size_t pixel_bytes() const { return pixel_bytes_; }

 private:
  using Steps = std::vector<std::int64_t>;

  [[nodiscard]] const Steps* steps_of(std::string_view key) const;
  [[nodiscard]] Size size_of(const Episode& episode, std::size_t camera) const;

  std::vector<Camera> cameras_;
  std::map<std::string, Steps, std::less<>> steps_;
  std::optional<Size> resize_;
  std::size_t pixel_bytes_ = 0;
};

}  // namespace ommat
