#include "similar/duplicates.h"

#include <functional>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "reports/text.h"
#include "terminal/progress.h"

namespace ommat {
namespace {

struct DuplicatesCommand {
  std::string folder;
  DuplicateOptions options;
  bool json = false;
};

std::string duplicates_json(const std::vector<DuplicateGroup>& groups) {
  Json array = Json::array();
  for (const DuplicateGroup& group : groups) {
    Json& ids = array.emplace_back(Json::array());
    for (const Duplicate& item : group) ids.push_back(item.id);
  }
  return to_text(array) + "\n";
}

std::string duplicates_text(const std::vector<DuplicateGroup>& groups) {
  std::string text;
  for (const DuplicateGroup& group : groups) {
    for (const Duplicate& item : group) {
      text += fmt::format("{}{}\n", &item == &group.front() ? "" : "  ", without_control_characters(item.id, '?'));
    }
  }
  return text;
}

std::string duplicates_summary(const DuplicatesCommand& command, const std::vector<DuplicateGroup>& groups) {
  if (groups.empty()) return "found no copies";
  if (command.options.against) {
    return fmt::format("{} of the items of {} {} in {} too", groups.size(), command.options.against->string(),
                       groups.size() == 1 ? "is" : "are", command.folder);
  }
  std::size_t copies = 0;
  for (const DuplicateGroup& group : groups) copies += group.size() - 1;
  return fmt::format("found {} {} of {} {}; the first of each group is the one to keep", copies,
                     copies == 1 ? "copy" : "copies", groups.size(), groups.size() == 1 ? "item" : "items");
}

int run_duplicates(const DuplicatesCommand& command, const std::stop_token& stop) {
  StageBar bar;
  DuplicateOptions options = command.options;
  options.on_note = [&bar](const std::string& note) {
    bar.clear();
    print_note(note);
  };
  options.on_progress = std::bind_front(&StageBar::update, &bar);
  const std::vector<DuplicateGroup> groups = find_duplicates(command.folder, options, stop);
  bar.clear();
  print_result(command.json ? duplicates_json(groups) : duplicates_text(groups));
  print_note(duplicates_summary(command, groups));
  return 0;
}

}  // namespace

Command add_duplicates(CLI::App& app) {
  const auto owner = std::make_shared<DuplicatesCommand>();
  DuplicateOptions& options = owner->options;
  CLI::App& command = *app.add_subcommand("duplicates", "Group the copies and near copies among embedded pictures");
  add_argument(command, "DIR", owner->folder, "The folder that embed wrote");
  add_value(command, "--against", options.against, "DIR2",
            "List only the items of this other folder that are in DIR too");
  add_number(command, "--threshold", options.threshold, -1.0, 1.0,
             "The least cosine of a copy (default: 0.75, or 0.97 with --vectors-only)");
  command.add_flag("--vectors-only", options.vectors_only, "Read no picture; this joins things that only look alike");
  add_number(command, "--threads", options.threads, 1, kMaxThreads, "Threads to use (default: one a core)");
  command.add_flag("--json", owner->json, "Print an array of arrays of ids, with the one to keep first in each");
  command.footer("Examples:\n  ommat duplicates index/\n  ommat duplicates train-index/ --against test-index/");
  return {&command, [owner](const std::stop_token& stop) { return run_duplicates(*owner, stop); }};
}

}  // namespace ommat
