#include "lerobot/check.h"

#include <fmt/ranges.h>

#include "base/json.h"
#include "base/threads.h"
#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/options.h"
#include "lerobot/dataset.h"
#include "storage/store.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

struct CheckCommand {
  std::string source;
  Selection selection;
  std::optional<int> threads;
  bool quick = false;
  bool json = false;
};

Json finding_groups_json(const std::vector<FindingGroup>& groups) {
  Json list = Json::array();
  for (const FindingGroup& group : groups) {
    list.push_back({{"kind", group.flaw.name},
                    {"camera", group.camera.empty() ? Json() : Json(group.camera)},
                    {"count", group.count},
                    {"episodes", format_episode_list(group.episodes)},
                    {"messages", group.messages}});
  }
  return list;
}

std::string check_json(const CheckReport& report, const std::string& source, bool decoded) {
  return to_text({{"source", source},
                  {"ok", report.errors.empty()},
                  {"version", report.version},
                  {"episodes", report.episodes},
                  {"frames", report.frames},
                  {"cameras", report.cameras},
                  {"decoded", decoded},
                  {"errors", finding_groups_json(report.errors)},
                  {"oddities", finding_groups_json(report.oddities)}});
}

std::string counted_noun(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string finding_group_text(const FindingGroup& group) {
  constexpr std::size_t kMaxListLength = 200;
  std::string text = fmt::format("{}: {}", group.flaw.is_error ? "error" : "oddity", group.flaw.name);
  if (!group.camera.empty()) text += ", camera " + group.camera;
  if (!group.episodes.empty()) {
    std::string list = format_episode_list(group.episodes);
    if (list.size() > kMaxListLength) list = list.substr(0, list.rfind(',', kMaxListLength)) + ",...";
    text += fmt::format(", episode{} {}", group.episodes.size() == 1 ? "" : "s", list);
  }
  text += fmt::format("\n  {}\n", fmt::join(group.messages, "\n  "));
  if (group.has_more) text += fmt::format("  and more: {} in all\n", group.count);
  return text;
}

std::string check_text(const CheckReport& report, const std::string& source, bool decoded) {
  std::string text = source + "\n";
  if (report.episodes > 0) {
    text = fmt::format("{}: LeRobot {}, {}, {}, {}\n", source, report.version, counted_noun(report.episodes, "episode"),
                       counted_noun(report.frames, "frame"), counted_noun(std::ssize(report.cameras), "camera"));
  }
  std::int64_t errors = 0;
  for (const FindingGroup& group : report.errors) {
    text += "\n" + finding_group_text(group);
    errors += group.count;
  }
  for (const FindingGroup& group : report.oddities) text += "\n" + finding_group_text(group);
  text += "\n" + (errors == 0 ? "No errors" : counted_noun(errors, "error"));
  if (!report.oddities.empty()) text += "; oddities do not hinder reading";
  if (report.episodes == 0) {
    text += "; the episodes cannot be checked until meta/ is fixed";
  } else if (!decoded) {
    text += "; no frame was decoded";
  }
  // The names come from the dataset, and may hold terminal escape sequences.
  std::ranges::replace_if(text, [](char c) { return c != '\n' && static_cast<unsigned char>(c) < ' '; }, '?');
  return text + ".";
}

int run_check(const CheckCommand& command, const std::stop_token& stop) {
  CheckOptions options{.decodes = !command.quick, .threads = command.threads.value_or(default_threads()), .stop = stop};
  options.selection = command.selection;
  const SharedStore store = open_store(command.source, {.preferred_revisions = dataset_revisions(), .stop = stop});

  StatusLine status;
  status.show("reading meta/...");
  options.on_progress = [&](std::size_t done, std::size_t episodes) {
    status.show(fmt::format("checked {} of {} episodes", done, episodes));
  };
  const CheckReport report = check_dataset(store, options);
  status.clear();
  print_result((command.json ? check_json : check_text)(report, store->name(), options.decodes) + "\n");
  return report.errors.empty() ? 0 : kExitFailed;
}

}  // namespace

Command add_check(CLI::App& app) {
  const auto owner = std::make_shared<CheckCommand>();
  CheckCommand& options = *owner;
  CLI::App& command =
      *app.add_subcommand("check", "Compare a LeRobot dataset with its metadata, and list what is wrong");
  add_argument(command, "SOURCE", options.source, "A folder, or http(s)://, s3:// or hf://datasets/OWNER/NAME");
  add_selection_options(command, options.selection);
  command.add_flag("--quick", options.quick, "Read the rows and the videos' indexes, but decode no frame");
  add_number(command, "--threads", options.threads, 1, 256, "Episodes to check at once (default: one a core)");
  command.add_flag("--json", options.json, "Print the report as JSON");
  command.footer("Exits with 1 if there are errors.\n\nExample:\n  ommat check ~/datasets/pick-and-place");
  return {&command, [owner](const std::stop_token& stop) { return run_check(*owner, stop); }};
}

}  // namespace ommat
