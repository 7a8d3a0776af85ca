#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

namespace ommat {

struct DownloadProgress {
  std::string file;
  std::uint64_t done = 0;  // Starts above 0 on a resume. A file's last report has done == total.
  std::uint64_t total = 0;
};

struct HubOptions {
  std::function<void(const DownloadProgress&)> on_progress;
  // Called once `folder` holds config.json and before anything else is downloaded; it may throw to refuse the model.
  // Not called for a folder or for a model that is already cached.
  std::function<void(const std::filesystem::path& folder)> on_config;
  std::stop_token stop;
};

// A folder is returned as it is. OWNER/NAME[@REVISION] gives its snapshot in the Hugging Face cache, after
// downloading what is missing there. A model that is cached whole makes no network call.
std::filesystem::path resolve_model(const std::string& name_or_folder, const HubOptions& options = {});

// What resolve_model would give without the network, if anything.
std::optional<std::filesystem::path> find_local_model(const std::string& name_or_folder);

// Asks the Hub which commit OWNER/NAME[@REVISION] stands for now. Nothing if it cannot tell.
std::optional<std::string> find_model_commit(const std::string& name, const std::stop_token& stop);

}  // namespace ommat
