#include "similar/search.h"

#include "base/clock_time.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "frontend/search.h"
#include "media/part.h"
#include "reports/text.h"
#include "storage/fetch.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

struct SearchCommand {
  std::string folder;
  std::optional<std::string> text;
  std::optional<std::string> image;
  SearchOptions options{.on_note = print_note};
  bool json = false;
};

Part search_query(const SearchCommand& command, const std::stop_token& stop) {
  if (command.text.has_value() == command.image.has_value()) {
    throw bad_input("give either a phrase or --image to search for; see 'ommat search --help'");
  }
  if (command.text) return *command.text;
  const auto file = std::make_shared<const Bytes>(fetch(*command.image, kMaxPictureBytes, stop));
  return media_part(source_name(*command.image), source_of(file));
}

int run_search(const SearchCommand& command, const std::stop_token& stop) {
  const std::vector<FoundItem> found =
      search_folder(command.folder, search_query(command, stop), command.options, stop);
  Json array = Json::array();
  std::string lines;
  for (const FoundItem& item : found) {
    array.push_back({{"id", item.id}, {"score", item.score}});
    if (item.timestamp) array.back()["timestamp"] = *item.timestamp;
    lines += fmt::format("{:7.4f}  {}{}\n", item.score, without_control_characters(item.id, '?'),
                         item.timestamp ? "  at " + format_clock(*item.timestamp) : "");
  }
  print_result(command.json ? to_text(array) + "\n" : lines);
  return 0;
}

}  // namespace

Command add_search(CLI::App& app) {
  const auto owner = std::make_shared<SearchCommand>();
  CLI::App& command = *app.add_subcommand("search", "Find embedded pictures or video moments by a phrase or a picture");
  add_argument(command, "DIR", owner->folder, "The folder that embed wrote");
  add_value(command, "TEXT", owner->text, "", "What to find");
  add_value(command, "--image", owner->image, "FILE", "A picture to find the like of: a path or a URL");
  add_value(command, "--embedder,--model", owner->options.embedder, "NAME",
            "The model that made the vectors, if it has moved or DIR does not name it");
  add_number(command, "--top", owner->options.top, std::size_t{1}, kMaxSearchResults, "Items to list (default: 10)");
  add_number(command, "--threads", owner->options.threads, 1, kMaxThreads, "Threads to use (default: one a core)");
  command.add_flag("--json", owner->json, "Print an array of ids and scores");
  command.footer("Example:\n  ommat embed photos/ --out index/\n  ommat search index/ \"a red dress\"");
  return {&command, [owner](const std::stop_token& stop) { return run_search(*owner, stop); }};
}

}  // namespace ommat
