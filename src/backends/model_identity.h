#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "base/option.h"
#include "journal/settings.h"

namespace ommat {

// The checkpoint that a job uses in one role, such as option::kModel. The job knows it by the content of its files, so
// it may move, and may not change.
class ModelIdentity {
 public:
  // `name` is a folder or a Hub name. `folder` is where it is known to lead, as for a model that is loaded already.
  ModelIdentity(Option role, const std::string& name, std::optional<std::filesystem::path> folder = {});

  // What Journal::agree is to compare, given the job's `stored` settings. It downloads nothing, so a model that is not
  // at hand has no fingerprint yet. A Hub model stays at the job's own commit for as long as that is cached.
  [[nodiscard]] Settings settings(const Settings& stored, const std::stop_token& stop);

  // The same, but with ModelLookup::download it calls `open` to download a model that is not at hand.
  [[nodiscard]] Settings settings(const Settings& stored, ModelLookup lookup, const std::function<void()>& open,
                                  const std::stop_token& stop);

  // What to load, once settings() has found it.
  [[nodiscard]] const std::optional<std::filesystem::path>& folder() const { return folder_; }

 private:
  ModelSettingNames names_;
  std::string name_;
  bool is_on_hub_ = false;
  std::optional<std::filesystem::path> folder_;
  Settings known_;  // the latest, so that the files are read at most once
};

// OWNER/NAME@COMMIT, if these settings have a Hub model in that role.
std::optional<std::string> pinned_model_name(Option role, const Settings& settings);

}  // namespace ommat
