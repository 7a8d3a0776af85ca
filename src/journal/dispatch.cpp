#include "journal/dispatch.h"

#include <algorithm>
#include <utility>

#include "base/completion_json.h"
#include "base/file.h"
#include "base/option.h"

namespace ommat {
namespace {

constexpr const char* kRemoteSettings = "settings.sqlite";
constexpr std::int64_t kMostItemsInATask = 1024;
constexpr std::int64_t kFewestFramesInATask = 64;
constexpr auto kSavePartEvery = std::chrono::seconds(2);

std::filesystem::path checked_output(const Job& job, const std::string& out, const std::filesystem::path& folder) {
  if (!is_remote(out)) {
    job.check_output(folder);
  } else if (!out.starts_with("s3://")) {
    throw bad_input("{} is '{}'; give a folder that every machine has, or an s3:// address", option::kOut,
                    shown_location(out));
  } else if ((out + "/").starts_with(job.layout().source_name + "/")) {
    throw bad_input("{} {} lies in the source, which is never written to; give a folder outside it", option::kOut, out);
  }
  return journal_folder(job, folder);
}

}  // namespace

JobDispatch::JobDispatch(Job& job, const std::string& out, JobPlan plan, const std::stop_token& stop)
    : job_(job),
      plan_(std::move(plan)),
      out_(open_store(out)),
      journal_store_(open_journal_store(job, out)),
      is_remote_(is_remote(out)),
      parts_(journal_store_),
      shared_(checked_output(job, out, plan_.out), job.layout().kind, /*for_shard=*/false, stop) {
  shared_.take_exclusively();
  Journal& journal = shared_.journal();
  if (is_remote_) {
    agree_with_remote_job();
  } else {
    job_.identify_model(journal.settings(), ModelLookup::name);
    job_.agree(journal, /*is_shared=*/false);
  }
  list_items(job_, journal, plan_, stop);
  if (is_remote_) parts_.absorb_all(journal, /*and_remove=*/false);
  if (plan_.retry_failed) journal.retry_failed();

  progress_.counts = journal.counts();
  queue_pending();
  queue_follow_ups();
  started_ = Clock::now();
}

void JobDispatch::queue_pending() {
  for (const WorkUnit& unit : active().units()) {
    if (unit.pending > 0) waiting_.push_back(unit);
    items_waiting_ += unit.pending;
  }
}

void JobDispatch::queue_follow_ups() {
  if (progress_.counts.pending() > 0 || !handed_out_.empty()) return;
  const std::vector<JobItem> items = job_.follow_ups(shared_.journal());
  if (items.empty()) return;
  annex_ = shared_.journal().annex(items);
  progress_.counts.items += std::ssize(items);
  queue_pending();
}

void JobDispatch::agree_with_remote_job() {
  const SharedSource file = journal_store_->find(kRemoteSettings);
  const auto stored = file ? std::make_unique<Journal>(file->read_all(), journal_store_->name_of(kRemoteSettings))
                           : std::make_unique<Journal>();
  job_.identify_model(stored->settings(), ModelLookup::name);
  job_.agree(*stored, /*is_shared=*/!parts_.is_empty());
  journal_store_->write(kRemoteSettings, stored->image());
  shared_.journal().agree(stored->settings());
  // A job writes an optional output again if it finds one.
  for (const std::string& output : job_.layout().outputs) {
    if (!output.ends_with('/') && out_->find(output)) write_file(plan_.out / output, {});
  }
}

// The next unit, or only its start if it has over `most` items: one worker with all of it would finish far behind.
WorkUnit JobDispatch::take_waiting(std::int64_t most) {
  if (job_.layout().reads_runs) most = std::max(most, kFewestFramesInATask);
  WorkUnit& rest = waiting_.front();
  const WorkUnit taken = rest.pending <= most ? rest : active().units(rest.first, rest.first + most).at(0);
  rest.first += taken.items;
  rest.items -= taken.items;
  rest.pending -= taken.pending;
  rest.failed -= taken.failed;
  if (rest.pending == 0) waiting_.pop_front();
  return taken;
}

std::optional<JobTask> JobDispatch::next(std::size_t workers) {
  if (waiting_.empty()) return std::nullopt;
  const auto halves = static_cast<std::int64_t>(2 * std::max<std::size_t>(workers, 1));
  const std::int64_t share = std::max<std::int64_t>(items_waiting_ / halves, 1);
  const std::int64_t wanted = std::min(share, kMostItemsInATask);
  std::vector<WorkUnit> units;
  for (std::int64_t items = 0; items < wanted && !waiting_.empty();) {
    const WorkUnit unit = take_waiting(share - items);
    if (unit.pending > 0) units.push_back(unit);
    items += unit.pending;
    items_waiting_ -= unit.pending;
  }
  Journal part;
  active().hand_out(units, part);
  JobTask task{random_id(""), part.image()};
  handed_out_[task.name] = std::move(units);
  return task;
}

void JobDispatch::settle(const std::string& name, std::optional<ByteView> image) {
  Journal& journal = active();
  if (image) {
    journal.absorb(Journal(*image, name));
  } else {
    parts_.absorb(name, journal);
  }
  if (!is_remote_) parts_.remove(name);

  for (const WorkUnit& before : handed_out_.at(name)) {
    const WorkUnit now = journal.units(before.first, before.first + before.items).at(0);
    progress_.finished_now += before.pending - now.pending;
    progress_.counts.failed += now.failed - before.failed;
    progress_.counts.answered += before.pending - now.pending - (now.failed - before.failed);
    if (now.pending > 0) waiting_.push_front(now);
    items_waiting_ += now.pending;
  }
  handed_out_.erase(name);
  queue_follow_ups();
  progress_.elapsed = Clock::now() - started_;
}

JobOutcome JobDispatch::finish(std::optional<Error> halt, const std::stop_token& stop) {
  try {
    while (!handed_out_.empty()) settle(std::string(handed_out_.begin()->first), std::nullopt);
  } catch (const Error& error) {
    if (!halt) halt = error;  // the parts stay for the next run
  }
  if (!halt) parts_.remove_drafts();  // after a halt, a worker may still be saving
  JobOutcome outcome = conclude_job(job_, shared_.journal(), plan_.out, std::move(halt), stop);
  if (!is_remote_ || !outcome.is_written) return outcome;
  for (const std::string& file : job_.layout().outputs) {
    if (std::filesystem::is_regular_file(plan_.out / file)) out_->write_from(file, plan_.out / file);
    if (!std::filesystem::is_directory(plan_.out / file)) continue;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(plan_.out / file)) {
      if (entry.is_regular_file()) out_->write_from(entry.path().lexically_relative(plan_.out).native(), entry.path());
    }
  }
  return outcome;
}

SharedStore open_journal_store(const Job& job, const std::string& out) {
  return open_store(journal_folder(job, out).string());
}

Bytes run_task(Job& job, const JobTask& task, const RunOptions& options, const JobParts& parts,
               const std::stop_token& stop) {
  Journal part(task.image, task.name);
  job.identify_model(part.settings(), ModelLookup::download);
  job.agree(part, /*is_shared=*/true);
  std::int64_t finished = 0;
  std::int64_t saved = 0;
  Instant saved_at = Clock::now();
  const auto save = [&] {
    if (std::exchange(saved, finished) != finished) parts.save(task.name, part.image());
    saved_at = Clock::now();
  };
  RunOptions saving = options;
  saving.on_progress = [&](const JobProgress& progress) {
    if (progress.stalled_for && options.on_progress) options.on_progress(progress);
    finished = progress.finished_now;
    if (Clock::now() - saved_at >= kSavePartEvery) save();
  };
  try {
    job.run(part, {.run = saving}, stop);
  } catch (const Error&) {
    save();
    throw;
  }
  save();
  return part.image();
}

}  // namespace ommat
