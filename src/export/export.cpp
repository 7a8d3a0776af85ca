#include "export/export.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "export/draft_folder.h"
#include "export/formats.h"
#include "lerobot/dataset.h"
#include "lerobot/episode_reader.h"
#include "reports/text.h"
#include "storage/store.h"

namespace ommat {
namespace {

void require_outside(const std::filesystem::path& source, const std::filesystem::path& to) {
  std::error_code absent;
  for (std::filesystem::path folder = real_path_of(to); folder.has_relative_path(); folder = folder.parent_path()) {
    if (!std::filesystem::equivalent(folder, source, absent)) continue;
    throw bad_input("{} {} lies in the source {}, which is never written to; give a folder outside it", option::kTo,
                    to.string(), source.string());
  }
}

void write_episodes(const Dataset& dataset, const EpisodeChoice& choice, const DraftFolder& draft,
                    const ExportOptions& options, ExportOutcome& outcome, const std::stop_token& stop) {
  outcome.unit = "episode";
  if (choice.positions.empty()) return;
  write_lerobot_dataset(dataset, choice, draft.path(), options, outcome, stop);
  const std::vector<std::string>& others = dataset.reader().meta().unread_cameras;
  if (others.empty()) return;
  outcome.notes.push_back(fmt::format("left out {}, which {} can choose: {}", count_of(others.size(), "camera"),
                                      option::kCamera,
                                      without_control_characters(fmt::to_string(fmt::join(others, ", ")), '?')));
}

void publish_unless_empty(DraftFolder& draft, const ExportOptions& options, const ExportOutcome& outcome) {
  if (outcome.exported > 0) return draft.publish();
  throw bad_input("{}: has nothing to export: {}", shown_location(options.source),
                  fmt::join(outcome.omissions(), "; and "));
}

ExportOutcome export_dataset(const ExportOptions& options, const std::stop_token& stop) {
  const SharedStore store = open_dataset_store(options.source, stop);
  if (!is_dataset(*store)) {
    throw bad_input("{}: holds no labelling job and no LeRobot dataset; give the folder that a job had as its {}",
                    shown_location(options.source), option::kOut);
  }
  const auto refuse = [&](bool is_given, const auto& name) {
    if (!is_given) return;
    throw bad_input("{}: is a dataset, and {} needs a job's answers; label it first, and export the job's folder",
                    store->name(), name);
  };
  refuse(options.format != ExportFormat::lerobot, fmt::format("any {} but lerobot", option::kFormat));
  refuse(!options.only.empty(), option::kOnly);
  refuse(options.min_probability.has_value(), option::kMinProbability);
  refuse(options.drops_duplicates, option::kDropDuplicates);
  if (const auto folder = store->local_folder()) require_outside(*folder, options.to);

  const Dataset dataset(store, options.selection);
  DraftFolder draft(options.to);
  ExportOutcome outcome;
  EpisodeChoice choice;
  for (std::size_t position = 0; position < dataset.episodes().size(); ++position) {
    const EpisodeEntry& episode = dataset.episodes()[position];
    if (episode.length > 0) choice.positions.push_back(position);
    if (episode.length == 0) outcome.leave_out(Omission::no_rows, std::to_string(episode.index));
  }
  write_episodes(dataset, choice, draft, options, outcome, stop);
  publish_unless_empty(draft, options, outcome);
  return outcome;
}

// What is not chosen anew is as the job had it.
void write_job_episodes(const JobSelection& selection, const DraftFolder& draft, const ExportOptions& options,
                        ExportOutcome& outcome, const std::stop_token& stop) {
  const SourceOptions& source = selection.job().source().options();
  const SharedStore store = open_dataset_store(source.location, stop);
  Selection chosen{.episodes = options.selection.episodes ? options.selection.episodes : source.episodes};
  if (!source.cameras.empty()) chosen.cameras = source.cameras;
  const EpisodeChoice choice = choose_episodes(selection, Dataset(store, chosen), outcome);
  if (options.selection.cameras) chosen.cameras = options.selection.cameras;
  write_episodes(Dataset(store, chosen), choice, draft, options, outcome, stop);
}

void require_fitting_source(const Source& source, const ExportOptions& options, const std::stop_token& stop) {
  const auto refuse = [&](bool is_given, const auto& name) {
    if (!is_given || source.is_dataset()) return;
    throw bad_input("{}: its source {} is no LeRobot dataset, which {} needs", options.source, source.name(), name);
  };
  refuse(options.format == ExportFormat::lerobot, option::kFormat.with("lerobot"));
  refuse(options.selection.cameras.has_value(), option::kCamera);
  refuse(options.selection.episodes.has_value(), option::kEpisodes);
  if (!is_remote(source.name())) require_outside(source.name(), options.to);
  if (!options.selection.cameras && !options.selection.episodes) return;
  // Names a camera or an episode that is not there.
  const Dataset opened(open_dataset_store(source.name(), stop),
                       {options.selection.cameras.value_or(std::vector<std::string>()), options.selection.episodes});
}

ExportOutcome export_job(const ExportOptions& options, const std::stop_token& stop) {
  const StoredLabelJob job(options.source, stop);
  require_fitting_source(job.source(), options, stop);
  DraftFolder draft(options.to);
  ExportOutcome outcome;
  {
    JobSelection selection(job, options, draft.path(), stop);
    if (options.drops_duplicates) selection.drop_duplicates(outcome.notes);
    if (options.format == ExportFormat::folders) write_class_folders(selection, draft.path(), outcome, stop);
    if (options.format == ExportFormat::parquet) write_image_dataset(selection, draft.path(), outcome, stop);
    if (options.format == ExportFormat::lerobot) write_job_episodes(selection, draft, options, outcome, stop);
  }
  if (std::optional<std::string> note = note_on_newer_files(job)) outcome.notes.push_back(std::move(*note));
  publish_unless_empty(draft, options, outcome);
  return outcome;
}

}  // namespace

ExportOutcome run_export(const ExportOptions& options, const std::stop_token& stop) {
  if (options.source.empty()) throw bad_input("the source is empty; give a job's folder or a LeRobot dataset");
  if (options.to.empty() || options.to.string().find("://") != std::string::npos) {
    throw bad_input("{} is '{}'; give a folder on this machine", option::kTo, shown_location(options.to.string()));
  }
  if (options.embedder.name && !options.drops_duplicates) {
    throw bad_input("{} serves only {}; add that, or leave it out", option::kEmbedder, option::kDropDuplicates);
  }
  std::error_code unreadable;
  const bool is_job = std::filesystem::exists(std::filesystem::path(options.source) / kJournalName, unreadable);
  return is_job ? export_job(options, stop) : export_dataset(options, stop);
}

}  // namespace ommat
