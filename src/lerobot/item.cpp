#include "lerobot/item.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "lerobot/episode.h"

namespace ommat {
namespace {

std::vector<std::int64_t> steps_from_seconds(const std::string& key, const std::vector<double>& offsets, double fps) {
  constexpr double kTolerance = 1e-4;  // in seconds, as in LeRobot
  constexpr double kMaxStep = 1e9;
  if (offsets.empty() || offsets.size() > kMaxDeltaSteps) {
    throw bad_input("delta_timestamps has {} offsets for '{}'; give from 1 to {}", offsets.size(), key, kMaxDeltaSteps);
  }
  std::vector<std::int64_t> steps;
  steps.reserve(offsets.size());
  for (const double offset : offsets) {
    const double step = std::round(offset * fps);
    if (!(std::abs(offset - step / fps) <= kTolerance && std::abs(step) <= kMaxStep)) {
      throw bad_input(
          "delta_timestamps has the offset {} s for '{}'; give multiples of 1/{} s, the dataset's frame period", offset,
          key, fps);
    }
    steps.push_back(static_cast<std::int64_t>(step));
  }
  return steps;
}

std::vector<std::int64_t> rows_at_steps(const std::vector<std::int64_t>* steps, std::int64_t row, std::int64_t length) {
  if (steps == nullptr) return {row};
  std::vector<std::int64_t> rows = *steps;
  for (std::int64_t& step : rows) step = std::clamp<std::int64_t>(row + step, 0, length - 1);
  return rows;
}

std::uint8_t* allocate_field(ItemField& field, std::size_t bytes) {
  field.numbers = std::make_unique_for_overwrite<std::uint8_t[]>(bytes);
  return field.numbers.get();
}

ItemField gather_field(const Column& column, std::span<const std::int64_t> rows, bool has_steps) {
  ItemField field{column.name, column.dtype, column.shape};
  if (has_steps) field.shape.insert(field.shape.begin(), std::ssize(rows));
  if (is_string(column.dtype)) {
    for (const std::int64_t row : rows) field.strings.push_back(column.strings[static_cast<std::size_t>(row)]);
    return field;
  }
  const std::size_t bytes = column.row_bytes();
  std::uint8_t* into = allocate_field(field, bytes * rows.size());
  for (const std::int64_t row : rows) {
    into = std::copy_n(column.numbers.data() + static_cast<std::size_t>(row) * bytes, bytes, into);
  }
  return field;
}

}  // namespace

ItemMaker::ItemMaker(const Dataset& dataset, const ItemOptions& options)
    : cameras_(dataset.cameras()), resize_(options.resize) {
  if (resize_ &&
      (std::min(resize_->width, resize_->height) < 1 || std::max(resize_->width, resize_->height) > kMaxResizeSide)) {
    throw bad_input("resize asks for a height of {} and a width of {}; give sides from 1 to {}", resize_->height,
                    resize_->width, kMaxResizeSide);
  }
  const std::vector<std::string> names = dataset.feature_names();
  for (const auto& [key, offsets] : options.delta_timestamps) {
    if (std::ranges::count(names, key) == 0) {
      throw bad_input("delta_timestamps names '{}', which is no column or chosen camera; choose among {}", key,
                      fmt::join(names, ", "));
    }
    steps_[key] = steps_from_seconds(key, offsets, dataset.fps());
  }
  for (const Camera& camera : cameras_) {
    const Steps* steps = steps_of(camera.key);
    pixel_bytes_ +=
        frame_bytes(resize_.value_or(camera.size), camera.is_depth) * (steps != nullptr ? steps->size() : 1);
  }
}

const ItemMaker::Steps* ItemMaker::steps_of(std::string_view key) const {
  const auto found = steps_.find(key);
  return found == steps_.end() ? nullptr : &found->second;
}

Size ItemMaker::size_of(const Episode& episode, std::size_t camera) const {
  return resize_.value_or(episode.cameras[camera]->size());
}

std::vector<std::int64_t> ItemMaker::rows_of(std::size_t camera, std::int64_t row, std::int64_t length) const {
  return rows_at_steps(steps_of(cameras_[camera].key), row, length);
}

Item ItemMaker::begin(const Episode& episode, std::int64_t row) const {
  const std::int64_t length = episode.length();
  if (row < 0 || row >= length) throw bad_input("episode {} has no row {}; it has {}", episode.index, row, length);
  Item item{row};
  item.fields.reserve(cameras_.size() + episode.columns.size() + steps_.size() + 1);

  for (std::size_t i = 0; i < cameras_.size(); ++i) {
    const Camera& camera = cameras_[i];
    const Size size = size_of(episode, i);
    const bool is_depth = episode.cameras[i]->is_depth();
    RowShape shape{is_depth ? 1 : 3, size.height, size.width};
    // LeRobot drops the axis of a video's single step.
    if (const Steps* steps = steps_of(camera.key); steps != nullptr && (steps->size() > 1 || !camera.is_video)) {
      shape.insert(shape.begin(), std::ssize(*steps));
    }
    item.fields.push_back({camera.key, is_depth ? Dtype::float32 : Dtype::uint8, std::move(shape)});
  }
  for (const Column& column : episode.columns) {
    if (column.name == "task") continue;
    const Steps* steps = steps_of(column.name);
    item.fields.push_back(gather_field(column, rows_at_steps(steps, row, length), steps != nullptr));
  }
  for (const auto& [key, steps] : steps_) {
    ItemField& mask = item.fields.emplace_back(ItemField{key + "_is_pad", Dtype::boolean, {std::ssize(steps)}});
    std::ranges::transform(steps, allocate_field(mask, steps.size()),
                           [&](std::int64_t step) { return row + step < 0 || row + step >= length; });
  }
  item.fields.push_back({"task", Dtype::text, {}, nullptr, {episode.task(row)}});
  return item;
}

void ItemMaker::fill(const Episode& episode, std::size_t camera, std::span<Item* const> items) const {
  const Size size = size_of(episode, camera);
  const std::size_t bytes = frame_bytes(size, episode.cameras[camera]->is_depth());
  std::vector<FrameTarget> targets;
  for (Item* item : items) {
    const std::vector<std::int64_t> rows = rows_of(camera, item->row, episode.length());
    std::uint8_t* planes = allocate_field(item->fields[camera], bytes * rows.size());
    for (std::size_t step = 0; step < rows.size(); ++step) targets.push_back({rows[step], planes + step * bytes});
  }
  episode.cameras[camera]->decode(targets, size);
}

void ItemMaker::fill_from(const Episode& episode, std::size_t camera, Item& item,
                          std::span<const VideoFrame* const> frames) const {
  const Size size = size_of(episode, camera);
  const std::size_t bytes = frame_bytes(size, episode.cameras[camera]->is_depth());
  std::uint8_t* planes = allocate_field(item.fields[camera], bytes * frames.size());
  for (std::size_t step = 0; step < frames.size(); ++step, planes += bytes) {
    if (step > 0 && frames[step] == frames[step - 1]) {
      std::copy_n(planes - bytes, bytes, planes);
    } else {
      episode.cameras[camera]->convert(*frames[step], size, planes);
    }
  }
}

Item ItemMaker::make(const Episode& episode, std::int64_t row) const {
  Item item = begin(episode, row);
  Item* const only = &item;
  for (std::size_t camera = 0; camera < cameras_.size(); ++camera) fill(episode, camera, {&only, 1});
  return item;
}

}  // namespace ommat
