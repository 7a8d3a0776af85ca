#include "lerobot/check.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <future>
#include <iterator>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "lerobot/episode_reader.h"
#include "storage/store.h"

namespace ommat {
namespace {

// Whether `step` passed. Bad input of no stated kind counts as `kind`.
template <typename Step>
bool attempt_step(Flaw kind, std::vector<Finding>& findings, const Step& step) {
  try {
    step();
    return true;
  } catch (const Damage& damage) {
    findings.push_back({damage.flaw(), damage.what()});
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    findings.push_back({kind, error.what()});
  }
  return false;
}

void add_findings(CheckReport& report, const std::vector<Finding>& findings, const std::string& camera = "",
                  std::optional<std::int64_t> episode = std::nullopt) {
  for (const Finding& finding : findings) {
    std::vector<FindingGroup>& groups = finding.flaw.is_error ? report.errors : report.oddities;
    const auto found = std::ranges::find_if(groups, [&](const FindingGroup& group) {
      return group.flaw.name == finding.flaw.name && group.camera == camera;
    });
    FindingGroup& group = found != groups.end() ? *found : groups.emplace_back(FindingGroup{finding.flaw, camera});
    ++group.count;
    if (episode && (group.episodes.empty() || group.episodes.back() != *episode)) group.episodes.push_back(*episode);
    if (std::ranges::count(group.messages, finding.message) > 0) continue;
    group.has_more = group.messages.size() == kMaxCheckMessages;
    if (!group.has_more) group.messages.push_back(finding.message);
  }
}

void note_wrong_totals(const Metadata& meta, std::vector<Finding>& findings) {
  const auto compare = [&](std::string_view key, std::optional<std::int64_t> total, std::int64_t listed) {
    if (!total || *total == listed) return;
    findings.push_back({flaw::kOddMetadata, fmt::format("{} is {}, and meta/ lists {}", key, *total, listed)});
  };
  compare("total_episodes", meta.total_episodes, std::ssize(meta.episodes));
  compare("total_frames", meta.total_frames, meta.starts.back());
}

void decode_every_row(const CameraFrames& camera_frames, std::int64_t length, const std::stop_token& stop) {
  std::vector<std::int64_t> rows(static_cast<std::size_t>(length));
  std::iota(rows.begin(), rows.end(), 0);
  const Size size = camera_frames.size();
  Bytes planes(frame_bytes(size, camera_frames.is_depth()));
  // What cannot be converted shows in any one frame.
  const auto convert_first = [&](std::size_t place, const VideoFrame& frame) {
    if (place == 0) camera_frames.convert(frame, size, planes.data());
  };
  if (camera_frames.video()) return camera_frames.visit(rows, convert_first, stop);
  for (const std::int64_t row : rows) {
    if (stop.stop_requested()) throw cancelled();
    camera_frames.decode(std::array{FrameTarget{row, planes.data()}}, size);
  }
}

// Empty unless they are finite and rising, which is all that matching them with frames needs.
std::vector<double> usable_timestamps(const RowBlock& rows) {
  std::vector<double> times = rows.scalars("timestamp").value_or(std::vector<double>());
  const bool are_finite = std::ranges::all_of(times, [](double time) { return std::isfinite(time); });
  if (!are_finite || std::ranges::adjacent_find(times, std::greater_equal()) != times.end()) times.clear();
  return times;
}

struct EpisodeFindings {
  std::vector<Finding> of_rows;
  std::vector<std::vector<Finding>> of_cameras;
};

class EpisodeChecker {
 public:
  EpisodeChecker(const EpisodeReader& reader, const CheckOptions& options, bool has_tasks, std::size_t position)
      : reader_(reader), meta_(reader.meta()), options_(options), has_tasks_(has_tasks), position_(position) {}

  EpisodeFindings check() {
    EpisodeFindings findings{{}, std::vector<std::vector<Finding>>(meta_.cameras.size())};
    attempt_step(flaw::kDamagedFile, findings.of_rows, [&] {
      rows_ = reader_.read_rows(position_, reader_.plan_rows(position_), {});
      if (!rows_) return;
      timestamps_ = usable_timestamps(*rows_);
      std::ignore = reader_.make_rows(position_, *rows_, &findings.of_rows);
    });
    // A missing list of tasks has been reported already.
    if (!has_tasks_) {
      std::erase_if(findings.of_rows, [](const Finding& one) { return one.flaw.name == flaw::kUnknownTask.name; });
    }
    if (meta_.episodes[position_].length == 0) return findings;
    for (std::size_t camera = 0; camera < meta_.cameras.size(); ++camera) {
      check_camera(camera, findings.of_cameras[camera]);
    }
    return findings;
  }

 private:
  void check_camera(std::size_t camera, std::vector<Finding>& findings) const {
    std::unique_ptr<const CameraFrames> camera_frames;
    attempt_step(flaw::kDamagedFile, findings, [&] { camera_frames = open_camera(camera, findings); });
    if (!camera_frames) return;
    if (const Size size = camera_frames->size(), declared = meta_.cameras[camera].size; size != declared) {
      findings.push_back({flaw::kOddFrames, fmt::format("the frames are declared {}x{}, and are {}x{}", declared.width,
                                                        declared.height, size.width, size.height)});
    }
    if (const auto depth = meta_.depth_of(camera);
        camera_frames->is_depth() && !(depth && depth->millimetres_per_unit)) {
      findings.push_back({flaw::kOddFrames, depth ? "the depth has no depth_unit in meta/info.json"
                                                  : "the pictures are grey with over 8 bits, and are read as depth "
                                                    "though is_depth_map is not set"});
    }
    if (!options_.decodes) return;
    attempt_step(flaw::kDamagedFrame, findings,
                 [&] { decode_every_row(*camera_frames, meta_.episodes[position_].length, options_.stop); });
  }

  // Null if the rows are too damaged to go on.
  std::unique_ptr<const CameraFrames> open_camera(std::size_t camera, std::vector<Finding>& findings) const {
    if (!meta_.cameras[camera].is_video) return rows_ ? reader_.open_pictures(position_, camera, *rows_) : nullptr;
    const VideoPlan plan = reader_.plan_video(position_, camera);
    const std::string& declared = meta_.camera_files[camera].codec;
    if (const std::string_view codec = plan.file->index->track().codec; !declared.empty() && declared != codec) {
      findings.push_back({flaw::kOddFrames, fmt::format("the codec is declared {}, and is {}", declared, codec)});
    }
    if (timestamps_.empty()) return nullptr;
    return reader_.open_video(position_, camera, plan, plan.file->source, timestamps_, &findings);
  }

  const EpisodeReader& reader_;
  const Metadata& meta_;
  const CheckOptions& options_;
  bool has_tasks_;
  std::size_t position_;
  std::optional<RowBlock> rows_;
  std::vector<double> timestamps_;
};

// Workers take episodes in turn, and the findings enter the report in the episodes' order.
void check_episodes(const EpisodeReader& reader, const CheckOptions& options, bool has_tasks, CheckReport& report) {
  const Metadata& meta = reader.meta();
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::map<std::size_t, EpisodeFindings> waiting;
  std::size_t reported = 0;

  const auto report_in_order = [&](std::size_t position, EpisodeFindings findings) {
    const std::scoped_lock lock(mutex);
    waiting.emplace(position, std::move(findings));
    for (; !waiting.empty() && waiting.begin()->first == reported; waiting.erase(waiting.begin())) {
      const EpisodeFindings& due = waiting.begin()->second;
      const std::int64_t episode = meta.episodes[reported++].index;
      add_findings(report, due.of_rows, "", episode);
      for (std::size_t camera = 0; camera < meta.cameras.size(); ++camera) {
        add_findings(report, due.of_cameras[camera], meta.cameras[camera].key, episode);
      }
    }
    if (options.on_progress) options.on_progress(reported, meta.episodes.size());
  };
  const auto work = [&] {
    try {
      for (std::size_t position = next++; position < meta.episodes.size(); position = next++) {
        if (options.stop.stop_requested()) throw cancelled();
        report_in_order(position, EpisodeChecker(reader, options, has_tasks, position).check());
      }
    } catch (...) {
      next = meta.episodes.size();
      throw;
    }
  };

  std::vector<std::future<void>> workers(std::min(static_cast<std::size_t>(options.threads), meta.episodes.size()));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (std::future<void>& worker : workers) worker.get();
}

}  // namespace

CheckReport check_dataset(const std::shared_ptr<const Store>& store, const CheckOptions& options) {
  const auto meta = std::make_shared<Metadata>();
  if (!is_dataset(*store)) throw no_dataset(*store);
  std::vector<Finding> findings;
  const bool has_info = attempt_step(flaw::kMetadata, findings, [&] { read_info(*store, *meta); });
  const bool has_episodes =
      has_info && attempt_step(flaw::kMetadata, findings, [&] { read_episode_table(*store, *meta); });
  const bool has_tasks = has_info && attempt_step(flaw::kMetadata, findings, [&] { read_tasks(*store, *meta); });
  if (has_episodes) {
    std::ranges::copy(meta->oddities, std::back_inserter(findings));
    note_wrong_totals(*meta, findings);
    attempt_step(flaw::kMetadata, findings, [&] { EpisodeReader(store, meta).require_all_listed(); });
  }
  attempt_step(flaw::kMetadata, findings, [&] {
    if (has_episodes && read_statistics(*store, *meta) == "null") {
      findings.push_back({flaw::kOddMetadata, "there are no statistics"});
    }
  });
  CheckReport report{meta->version};
  add_findings(report, findings);
  if (!has_episodes) return report;

  if (options.selection.episodes) meta->keep_episodes(*options.selection.episodes, store->name());
  if (options.selection.cameras) meta->keep_cameras(*options.selection.cameras, store->name());
  report.episodes = std::ssize(meta->episodes);
  report.frames = meta->starts.back();
  std::ranges::transform(meta->cameras, std::back_inserter(report.cameras), &Camera::key);
  check_episodes(EpisodeReader(store, meta), options, has_tasks, report);
  return report;
}

}  // namespace ommat
