#include "export/source_changes.h"

#include "base/hash.h"
#include "base/option.h"
#include "base/unicode.h"
#include "reports/text.h"
#include "sources/pages.h"
#include "storage/store.h"

namespace ommat {
namespace {

constexpr std::int64_t kUnseen = 0;
constexpr std::int64_t kSeenChanged = 1;
constexpr std::int64_t kSeenUnchanged = 2;

// Ends a listing early, since a job with a limit may have few of its source's items.
struct AllSeen : std::exception {};

}  // namespace

SourceChanges::SourceChanges(const StoredLabelJob& job, const std::filesystem::path& scratch_folder,
                             const std::stop_token& stop)
    : files_(
          scratch_folder / ".versions",
          "CREATE TABLE files (place TEXT, version TEXT, state INTEGER, PRIMARY KEY (place, version)) WITHOUT ROWID"),
      state_of_(*files_, "SELECT state FROM files WHERE place = ? AND version = ?") {
  Statement add(*files_, "INSERT OR IGNORE INTO files VALUES (?, ?, ?)");
  const auto frame_of = [](const JobItem& item) { return std::pair(item.episode_index, item.frame_index); };
  auto last = frame_of({});
  job.journal().for_each_result([&](const JobItem& item, const ItemResult&) {
    if (stop.stop_requested()) throw cancelled();
    add.with(place_of(item), item.content_version, kUnseen).run();
    last = std::max(last, frame_of(item));
  });
  std::int64_t unconfirmed = (*files_).integer_of("SELECT count(*) FROM files");
  Statement mark(*files_,
                 "UPDATE files SET state = iif(version = ?2, ?3, ?4) WHERE place = ?1 AND state != ?3 RETURNING state");
  Statement has_place(*files_, "SELECT 1 FROM files WHERE place = ?");
  reach_ = job.journal().counts().finished();
  const auto compare = [&](const JobItem& item) {
    if (!has_place.with(place_of(item)).next()) ++reach_;
    for (mark.with(place_of(item), item.content_version, kSeenUnchanged, kSeenChanged); mark.next();) {
      unconfirmed -= mark.integer(0) == kSeenUnchanged ? 1 : 0;
    }
    if (item.episode_index && frame_of(item) <= last) return;
    if (item.episode_index == last.first) cut_episode_ = last.first;
    if (unconfirmed == 0) throw AllSeen();
  };
  try {
    job.labeller().scan(compare, stop);
  } catch (const AllSeen&) {
    return;
  }
}

std::optional<Omission> SourceChanges::of(const JobItem& item) const {
  const std::int64_t state =
      state_of_.with(place_of(item), item.content_version).next() ? state_of_.integer(0) : kUnseen;
  if (state == kSeenUnchanged) return std::nullopt;
  return state == kSeenChanged ? Omission::changed : Omission::missing;
}

// Not the id, to which the journal may have added a number. The frames or pages of one file stand and fall together.
std::string SourceChanges::place_of(const JobItem& item) {
  if (item.episode_index) return fmt::format("{}/{}", *item.episode_index, item.camera.value_or(""));
  if (item.frame_index) return repair_utf8(item.id.substr(0, item.id.rfind('/')));
  return Hasher().add_field(file_location_of(item)).hex();
}

bool was_replaced(const JobItem& item) {
  // A job may add a word for the values that it put into the prompt.
  return item.media_version && !(item.content_version + " ").starts_with(*item.media_version + " ");
}

std::optional<std::string> note_on_newer_files(const StoredLabelJob& job) {
  if (!job.source().is_dataset() || is_remote(job.source().name())) return std::nullopt;
  std::error_code unknown;
  const auto answered = std::filesystem::last_write_time(job.folder() / "labels.parquet", unknown);
  if (unknown) return std::nullopt;
  const std::filesystem::path root = job.source().name();
  std::int64_t count = 0;
  std::string example;
  const auto compare = [&](const FileInfo& file) {
    if (std::filesystem::last_write_time(root / file.path, unknown) > answered && count++ == 0) example = file.path;
    return true;
  };
  for (const char* folder : {"data", "videos"}) open_store(root.string())->list(folder, compare);
  if (count == 0) return std::nullopt;
  return fmt::format(
      "the dataset has {} changed or copied after the job, such as {}; if its pictures differ, label it "
      "again with another {}",
      count_of(count, "file"), without_control_characters(example, '?'), option::kOut);
}

}  // namespace ommat
