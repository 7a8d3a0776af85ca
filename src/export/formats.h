#pragma once

#include <cstddef>
#include <filesystem>
#include <stop_token>

#include "export/job_selection.h"
#include "export/lerobot/writer.h"

// What each format makes of a job. Those that write fill an empty folder.
namespace ommat {

inline constexpr std::size_t kMaxClassFolders = 10'000;

void write_class_folders(const JobSelection& selection, const std::filesystem::path& folder, ExportOutcome& outcome,
                         const std::stop_token& stop);

void write_image_dataset(const JobSelection& selection, const std::filesystem::path& folder, ExportOutcome& outcome,
                         const std::stop_token& stop);

// `asked` has the cameras that the job asked about, and the episodes that may be chosen.
EpisodeChoice choose_episodes(const JobSelection& selection, const Dataset& asked, ExportOutcome& outcome);

}  // namespace ommat
