#include "sources/stored_source.h"

#include <filesystem>

#include "base/error.h"
#include "base/option.h"
#include "lerobot/selection.h"
#include "media/document/page_ranges.h"
#include "storage/store.h"

namespace ommat {

SourceOptions stored_source_options(const Settings& settings) {
  const auto text = [&settings](Option name) { return stored_text(settings, name); };
  SourceOptions options{.location = text(option::kSource).value_or("")};
  if (std::error_code unreadable;
      !is_remote(options.location) && !std::filesystem::exists(options.location, unreadable)) {
    throw bad_input("{}: was the job's source, and is gone; put it back, or leave a symbolic link to it there",
                    options.location);
  }
  options.column = text(option::kColumn);
  // Every job stores a step, but one video is taken by frame only where a step was given.
  if (const auto every = text(option::kEvery); every && every != "1") options.set_every(*every);
  options.cameras = stored_list(settings, option::kCamera);
  if (const auto episodes = text(option::kEpisodes)) options.episodes = parse_episode_list(*episodes);
  if (const auto pages = text(option::kPages)) options.pages = parse_page_ranges(*pages);
  if (const auto unit = text(option::kUnit)) options.unit = unit == "frame" ? ItemUnit::frame : ItemUnit::episode;
  options.detail = detail_named(text(option::kDetail).value_or("")).value_or(Detail::automatic);
  options.frames = {.fps = stored_number<double>(settings, option::kFps),
                    .max_frames = stored_number<int>(settings, option::kMaxFrames),
                    .start = stored_number<double>(settings, option::kStart),
                    .end = stored_number<double>(settings, option::kEnd)};
  return options;
}

void require_stored_settings(const Source& source, const Settings& settings) {
  for (const auto& [name, value] : source.settings()) {
    const auto stored = settings.find(name);
    // The name differs where the source was moved, and a link to it left behind.
    if (name == option::kSource.flag || stored == settings.end() || stored->second == value) continue;
    throw bad_input("{}: is no longer what the job read, as {} was '{}' and is now '{}'; put the job's source back",
                    source.name(), Option{name.c_str()}, stored->second, value);
  }
}

std::unique_ptr<Source> open_stored_source(const Settings& settings, const std::stop_token& stop) {
  std::unique_ptr<Source> source = open_source(stored_source_options(settings), stop);
  require_stored_settings(*source, settings);
  return source;
}

}  // namespace ommat
