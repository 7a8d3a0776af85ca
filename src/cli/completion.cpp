#include <fmt/ranges.h>
#include <CLI/CLI.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

// The scripts only ask the program, so they never go stale. Where it has no word to offer, the shell offers files.
constexpr const char* kBashCompletion =
    R"sh(_ommat() { mapfile -t COMPREPLY < <("$1" completion --words -- "${COMP_WORDS[@]:1:COMP_CWORD}"); }
complete -o default -F _ommat ommat
)sh";
constexpr const char* kZshCompletion = R"sh(_ommat() {
  local -a found=(${(f)"$($words[1] completion --words -- "${(@)words[2,CURRENT]}")"})
  if (( $#found )); then compadd -a found; else _files; fi
}
compdef _ommat ommat
)sh";
constexpr const char* kFishCompletion = R"sh(function __ommat_complete
  set -l current (commandline -ct)
  set -l found (ommat completion --words -- (commandline -opc)[2..] "$current")
  if set -q found[1]; printf '%s\n' $found; else; __fish_complete_path "$current"; end
end
complete -c ommat -f -a '(__ommat_complete)'
)sh";

// What may stand in place of the last of `words`.
std::vector<std::string> completions(const CLI::App& app, const std::vector<std::string>& words) {
  const CLI::App* command = &app;
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    for (const CLI::App* inner : command->get_subcommands({})) {
      if (inner->get_name() == words[i]) command = inner;
    }
  }
  const std::string prefix = words.empty() ? "" : words.back();
  const CLI::Option* before = words.size() > 1 ? command->get_option_no_throw(words[words.size() - 2]) : nullptr;
  std::vector<std::string> found;
  if (before != nullptr && before->get_items_expected_max() > 0) {
    if (const std::string kinds = before->get_type_name(); kinds.find('|') != kinds.npos) {
      found = CLI::detail::split(kinds, '|');
    }
  } else {
    found = prefix.starts_with('-') ? flags_of(*command) : subcommands_of(*command);
  }
  std::erase_if(found, [&prefix](const std::string& word) { return !word.starts_with(prefix); });
  return found;
}

int print_completion_script(const std::vector<std::string>& words) {
  const std::string shell = words.size() == 1 ? ascii::lower(words.front()) : "";
  if (shell != "bash" && shell != "zsh" && shell != "fish") {
    throw bad_input("the shell is '{}'; give bash, zsh or fish", fmt::join(words, " "));
  }
  print_result(shell == "bash" ? kBashCompletion : (shell == "zsh" ? kZshCompletion : kFishCompletion));
  return 0;
}

}  // namespace

Command add_completion(CLI::App& app) {
  const auto words = std::make_shared<std::vector<std::string>>();
  CLI::App& command = *app.add_subcommand("completion", "Print the script that completes commands in a shell");
  command.add_option("SHELL", *words, "bash, zsh or fish")->type_name("");
  const CLI::Option* asked = command.add_flag("--words")->group("");
  command.footer("Example:\n  source <(ommat completion bash)");
  return {&command, [&app, words, asked](const std::stop_token&) {
            if (asked->count() == 0) return print_completion_script(*words);
            for (const std::string& word : completions(app, *words)) print_result(word + "\n");
            return 0;
          }};
}

}  // namespace ommat
