#include "cli/usage_error.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "cli/options.h"
#include "reports/text.h"
#include "sources/names.h"

namespace ommat {
namespace {

// Levenshtein's.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

// Offers a name if `typed` is one or two typos away from it, or is a prefix of it.
std::string suggestion(const std::string& typed, const std::vector<std::string>& names) {
  constexpr std::size_t kMaxTypos = 2;
  const std::string word = ascii::lower(ascii::trim(typed, "-"));
  const auto typos = [&word](const std::string& name) {
    const std::string_view bare = ascii::trim(name, "-");
    return std::min(edit_distance(word, bare), bare.starts_with(word) ? kMaxTypos : SIZE_MAX);
  };
  const auto nearest = std::ranges::min_element(names, {}, typos);
  if (nearest == names.end() || word.size() <= kMaxTypos || typos(*nearest) > kMaxTypos) return "";
  return fmt::format(" (did you mean '{}'?)", *nearest);
}

bool looks_like_a_file(const std::string& word) {
  std::error_code absent;
  return has_media_suffix(word) || std::filesystem::is_regular_file(word, absent);
}

std::string describe_extra_words(const CLI::App& command, const std::vector<std::string>& extra) {
  const std::vector<std::string> subcommands = subcommands_of(command);
  const std::string& first = extra.front();
  if (!subcommands.empty() && !first.starts_with('-')) {
    return fmt::format("there is no command {}{}", in_quotes(first), suggestion(first, subcommands));
  }
  const auto is_flag = [](const std::string& word) { return word.starts_with('-'); };
  if (const auto flag = std::ranges::find_if(extra, is_flag); flag != extra.end()) {
    const std::string name = flag->substr(0, flag->find('='));
    return fmt::format("there is no option {}{}", in_quotes(name), suggestion(name, flags_of(command)));
  }
  if (const CLI::Option* question = command.get_option_no_throw("PROMPT")) {
    std::vector<std::string> words = question->results();
    words.insert(words.end(), extra.begin(), extra.end());
    if (const auto file = std::ranges::find_if(words, looks_like_a_file); file != words.end()) {
      return fmt::format("{} has no option before it; give each file after --image or --file", in_quotes(*file));
    }
  }
  return fmt::format("{} was not expected; put quotes round a question or a name that has spaces",
                     in_quotes(fmt::to_string(fmt::join(extra, " "))));
}

}  // namespace

Error usage_error(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App* command = &app;
  std::string path = app.get_name();
  while (command->remaining_size() == 0 && !command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    path += " " + command->get_name();
  }
  // Before the parser's own complaint: a required option may be missing only because it was misspelt.
  std::vector<std::string> extra = command->remaining();
  std::erase(extra, "--");
  return bad_input("{}; see '{} --help'", extra.empty() ? error.what() : describe_extra_words(*command, extra), path);
}

}  // namespace ommat
