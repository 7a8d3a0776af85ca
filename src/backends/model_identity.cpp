#include "backends/model_identity.h"

#include "hub/fingerprint.h"
#include "hub/hub.h"

namespace ommat {

ModelIdentity::ModelIdentity(Option role, const std::string& name, std::optional<std::filesystem::path> folder)
    : names_(role.flag), folder_(std::move(folder)) {
  std::error_code no_folder;
  const std::filesystem::path local = std::filesystem::canonical(name, no_folder);
  is_on_hub_ = static_cast<bool>(no_folder);
  name_ = is_on_hub_ ? name : local.string();
}

Settings ModelIdentity::settings(const Settings& stored, const std::stop_token& stop) {
  const bool is_same_name = is_on_hub_ && setting_named(stored, names_.name) == name_;
  const std::optional<std::string> pinned =
      is_same_name ? pinned_model_name({names_.name.c_str()}, stored) : std::nullopt;
  if (!folder_ && pinned) folder_ = find_local_model(*pinned);
  if (!folder_) folder_ = find_local_model(name_);

  Settings settings = {{names_.name, name_}};
  const std::optional<std::string> files = folder_ ? model_files_version(*folder_) : std::nullopt;
  if (!files) {
    const std::optional<std::string> commit = pinned ? find_model_commit(name_, stop) : std::nullopt;
    if (commit) settings[names_.commit] = *commit;
    return settings;
  }

  const auto is_current = [&](const Settings& earlier) { return setting_named(earlier, names_.files) == *files; };
  const Settings& earlier = is_current(known_) ? known_ : stored;
  // Files that have been touched since the job began are read, whatever the cache calls them.
  settings[names_.fingerprint] =
      is_current(earlier) ? setting_named(earlier, names_.fingerprint)
                          : model_fingerprint(*folder_, /*trusts_cache=*/!stored.contains(names_.files), stop);
  settings[names_.files] = *files;
  if (is_on_hub_) settings[names_.commit] = folder_->filename().string();
  return known_ = settings;
}

Settings ModelIdentity::settings(const Settings& stored, ModelLookup lookup, const std::function<void()>& open,
                                 const std::stop_token& stop) {
  Settings at_hand = settings(stored, stop);
  // A new commit is to be refused before it is fetched.
  if (folder_ || lookup != ModelLookup::download || !describe_changes(stored, at_hand).empty()) return at_hand;
  open();
  folder_ = resolve_model(name_, {.stop = stop});
  return settings(stored, stop);
}

std::optional<std::string> pinned_model_name(Option role, const Settings& settings) {
  const ModelSettingNames names(role.flag);
  if (!settings.contains(names.commit)) return std::nullopt;
  const std::string name = setting_named(settings, names.name);
  return name.substr(0, name.find('@')) + "@" + settings.at(names.commit);
}

}  // namespace ommat
