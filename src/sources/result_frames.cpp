#include "sources/result_frames.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "sources/kinds.h"
#include "storage/store.h"

namespace ommat {
namespace {

constexpr std::size_t kRecordingsKeptOpen = 3;

std::optional<std::string> result_cell(const Table& table, const TableRow& row, const char* name) {
  const auto found = std::ranges::find(table.columns(), name);
  return found == table.columns().end() ? std::nullopt
                                        : row.cells[static_cast<std::size_t>(found - table.columns().begin())];
}

std::optional<std::int64_t> result_number(const Table& table, const TableRow& row, const char* name) {
  const std::optional<std::string> cell = result_cell(table, row, name);
  if (!cell) return std::nullopt;
  // pandas makes 12 into 12.0 in a column with gaps.
  const std::optional<std::uint64_t> number =
      ascii::to_number(cell->substr(0, cell->size() - (cell->ends_with(".0") ? 2 : 0)));
  if (!number)
    throw bad_input("{}: its {} is '{}'; give a whole number", table.place_of(row), name, ascii::printable(*cell));
  return static_cast<std::int64_t>(*number);
}

}  // namespace

void ResultFrames::mark_frame(JobItem& item, const Table& table, const TableRow& row) {
  // A table of pictures may have columns with these names too, which its results keep. But only the id of a frame or an
  // episode ends in its number or its camera.
  const std::optional<std::string> camera = result_cell(table, row, "camera");
  const std::optional<std::string> frame = result_cell(table, row, "frame_index");
  std::string id = item.id;
  while (id.rfind('#') != id.npos && ascii::to_number(id.substr(id.rfind('#') + 1)))
    id.erase(id.rfind('#'));  // a repeat
  const std::string last = id.substr(id.rfind('/') + 1);
  const bool is_of_dataset = camera && id.ends_with("/" + *camera);
  const bool is_of_video =
      frame && (*frame == last || *frame == last + ".0") && item.location.find("#row=") == std::string::npos;
  if (!is_of_dataset && !is_of_video) return;
  item.frame_index = result_number(table, row, "frame_index");
  if (is_of_dataset) item.episode_index = result_number(table, row, "episode_index");
  if (is_of_dataset) item.camera = camera;
}

JobItem ResultFrames::Recording::item_for(const JobItem& item) const {
  const auto found = items.find({item.frame_index, item.camera});
  if (found == items.end()) throw bad_input("{}: is no longer in {}; label that anew", item.id, path);
  JobItem inner = found->second;
  inner.frame = item.frame;
  return inner;
}

std::shared_ptr<const ResultFrames::Recording> ResultFrames::recording_of(const JobItem& item, const std::string& path,
                                                                          const SourceOptions& options,
                                                                          const std::stop_token& stop) {
  if (is_remote(options.location) && !is_remote(path)) {
    throw bad_input("{}: a remote table may not name this machine's files; download the table first", path);
  }
  const bool is_by_frame = item.frame_index.has_value();
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<const Recording>& known : open_) {
    if (known->path == path && known->episode == item.episode_index && known->is_by_frame == is_by_frame) return known;
  }

  SourceOptions inner{
      .location = path, .unit = is_by_frame ? ItemUnit::frame : ItemUnit::episode, .detail = options.detail};
  if (item.episode_index) inner.episodes = std::vector{*item.episode_index};
  if (!is_by_frame) inner.frames = options.frames;
  auto recording = std::make_shared<Recording>(path, item.episode_index, is_by_frame);
  if (const std::optional<MemberAddress> member = MemberAddress::parse(path)) {
    inner.location = member->member;
    recording->source =
        open_video_frames_source(inner, members_.open(options.location, path, item.id, stop).front().file, stop);
  } else {
    recording->source = open_source(inner, stop);
  }
  const auto keep = [&recording](JobItem found) {
    const std::pair key(found.frame_index, found.camera);
    recording->items.emplace(key, std::move(found));
  };
  recording->source->scan({}, keep, stop);
  if (open_.size() == kRecordingsKeptOpen) open_.pop_front();
  return open_.emplace_back(std::move(recording));
}

void ResultFrames::read_in_order(JobItem& item, const std::string& path, const SourceOptions& options,
                                 const std::stop_token& stop) {
  // A dataset would decode all the frames that follow, and the table may name few of them.
  if (item.episode_index) return;
  const std::shared_ptr<const Recording> recording = recording_of(item, path, options, stop);
  JobItem inner = recording->item_for(item);
  recording->source->read_in_order(inner, stop);
  item.frame = std::move(inner.frame);
}

std::vector<Part> ResultFrames::media(const JobItem& item, const std::string& path, const SourceOptions& options,
                                      const std::stop_token& stop) {
  const std::shared_ptr<const Recording> recording = recording_of(item, path, options, stop);
  return recording->source->media(recording->item_for(item), stop);
}

}  // namespace ommat
