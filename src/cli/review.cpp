#include "review/review.h"

#include <csignal>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "reports/text.h"
#include "review/commands.h"
#include "terminal/job_progress.h"

namespace ommat {
namespace {

struct ReviewCommand {
  std::string folder;
  ReviewOptions options;
  ReviewSteps steps;
  std::size_t prompt = 1;
  bool summary = false;
  bool json = false;
};

void print_review_outcome(const ReviewCommand& command, const ReviewOutcome& outcome) {
  if (!command.steps.next) {
    return print_result((command.json ? to_text(totals_json(outcome.totals)) : outcome.summary()) + "\n");
  }
  if (command.steps.corrections || command.steps.undo || command.summary) print_note(outcome.summary());
  std::string lines;
  for (const std::string& id : outcome.next) lines += without_control_characters(id, '?') + "\n";
  print_result(command.json ? to_text(Json(outcome.next)) + "\n" : lines);
}

int run_review_command(ReviewCommand command, const std::stop_token& stop) {
  if (command.steps.audit && !command.steps.next && !command.steps.corrections) {
    throw bad_input("--audit needs --next, which draws the sample, or --corrections, which has its answers");
  }
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file sizes is then a failed write, like a full disk
  command.options.folder = command.folder;
  command.options.on_note = print_note;
  Review review(command.options, stop);

  command.steps.prompt = command.prompt - 1;
  const ReviewOutcome outcome = run_review(review, command.steps, stop);
  print_review_outcome(command, outcome);
  return 0;
}

}  // namespace

Command add_review(CLI::App& app) {
  const auto owner = std::make_shared<ReviewCommand>();
  ReviewSteps& steps = owner->steps;
  CLI::App& command = *app.add_subcommand("review", "Check and correct a job's answers, from a table");
  add_argument(command, "DIR", owner->folder, "The folder of a label job");
  add_number(command, "--next", steps.next, std::size_t{1}, kMaxNextItems, "List the items most worth checking");
  command.add_option("--corrections", steps.corrections, "Take the columns id and answer as a person's")
      ->type_name("TABLE");
  command.add_flag("--audit", steps.audit, "Make --next a random sample, and --corrections the answers to one");
  command.add_flag("--undo", steps.undo, "Take back the last table, or the last action on the page");
  command.add_flag("--summary", owner->summary, "Say how much is checked, and what the audit shows");
  command.add_flag("--json", owner->json, "Print the ids of --next, or else the summary, as JSON");
  add_number(command, "--prompt", owner->prompt, std::size_t{1}, kMaxLabelPrompts,
             "Which prompt --next and the summary are about (default: 1)");
  command.add_flag("--no-embed", "Make no embeddings to learn from");
  command.footer(
      "Examples:\n  ommat review labels/ --next 20 --json\n"
      "  ommat review labels/ --corrections checked.csv");
  return {&command, [owner](const std::stop_token& stop) { return run_review_command(*owner, stop); }};
}

}  // namespace ommat
