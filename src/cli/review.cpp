#include "review/review.h"

#include "base/json.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/options.h"
#include "reports/text.h"
#include "review/commands.h"
#include "review_page/review_server.h"
#include "terminal/progress.h"

namespace ommat {
namespace {

struct ReviewCommand {
  ReviewOptions options{.on_note = print_note};
  ReviewSteps steps;
  std::size_t prompt = 1;
  std::optional<int> port;
  bool summary = false;
  bool json = false;

  [[nodiscard]] bool wants_page() const { return !steps.corrections && !steps.next && !steps.undo && !summary; }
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

// Returns after SIGTERM, and throws Fault::cancelled after Ctrl-C, as `serve` does.
int show_review_page(Review& review, const ReviewCommand& command, const std::stop_token& stop) {
  for (const std::string& note : review.items().notes()) print_note(note);
  const auto announce = [](const std::string& url) {
    print_note(fmt::format("listening on {} until Ctrl-C; each check is saved as you make it", url));
    print_result(url + "\n");
  };
  serve_review(review, command.port, command.steps.embed == true, announce, stop);
  // A second Ctrl-C ends this too, and the next review does what is left.
  bring_up_to_date(review, {});
  print_note(ReviewOutcome{.totals = review.with_sheet(0, std::mem_fn(&Sheet::totals))}.summary());
  if (!stopped_by_sigterm()) throw cancelled();
  return 0;
}

int run_review_command(ReviewCommand command, const std::stop_token& stop) {
  if (command.wants_page() && (command.json || command.steps.audit || command.prompt > 1)) {
    throw bad_input("--json, --audit and --prompt are not for the page; add --next, --corrections or --summary");
  }
  if (command.steps.audit && !command.steps.next && !command.steps.corrections) {
    throw bad_input("--audit needs --next, which draws the sample, or --corrections, which has its answers");
  }
  if (command.options.embedder.name && !command.steps.embed) command.steps.embed = true;
  Review review(command.options, stop);
  if (command.wants_page()) return show_review_page(review, command, stop);

  JobBar bar;
  command.steps.prompt = command.prompt - 1;
  command.steps.on_progress = [&bar](const JobProgress& progress) { bar.update(progress); };
  const ReviewOutcome outcome = run_review(review, command.steps, stop);
  bar.clear();
  print_review_outcome(command, outcome);
  return 0;
}

}  // namespace

Command add_review(CLI::App& app) {
  const auto owner = std::make_shared<ReviewCommand>();
  ReviewSteps& steps = owner->steps;
  CLI::App& command = *app.add_subcommand("review", "Check and correct a job's answers, on a page or from a table");
  add_value(command, "DIR", owner->options.folder, "", "The folder of a label job")->required();
  add_number(command, "--next", steps.next, std::size_t{1}, kMaxNextItems, "List the items most worth checking");
  add_value(command, "--corrections", steps.corrections, "TABLE", "Take the columns id and answer as a person's");
  command.add_flag("--audit", steps.audit, "Make --next a random sample, and --corrections the answers to one");
  command.add_flag("--undo", steps.undo, "Take back the last table, or the last action on the page");
  command.add_flag("--summary", owner->summary, "Say how much is checked, and what the audit shows");
  command.add_flag("--json", owner->json, "Print the ids of --next, or else the summary, as JSON");
  add_number(command, "--prompt", owner->prompt, std::size_t{1}, kMaxLabelPrompts,
             "Which prompt --next and the summary are about (default: 1)");
  add_number(command, "--port", owner->port, 0, 65535,
             fmt::format("The page's port on loopback (default: {}, or a free one); 0 picks one", kReviewPort))
      ->excludes("--next", "--corrections", "--undo", "--summary");
  add_value(command, "--expected-column", owner->options.expected_column, "NAME",
            "The source's column of existing labels");
  command.add_flag_callback("--embed", [&steps] { steps.embed = true; }, "Make the embeddings that DIR lacks");
  command
      .add_flag_callback(
          "--no-embed", [&steps] { steps.embed = false; }, "Make none, even to learn from corrections")
      ->excludes("--embed");
  add_value(command, "--embedder", owner->options.embedder.name, "NAME", "Make them with this model");
  add_number(command, "--threads", owner->options.embedder.threads, 1, kMaxThreads,
             "Threads for the embedder (default: one a core)");
  command.footer(
      "Examples:\n  ommat review labels/\n  ommat review labels/ --next 20 --json\n"
      "  ommat review labels/ --corrections checked.csv");
  return {&command, [owner](const std::stop_token& stop) { return run_review_command(*owner, stop); }};
}

}  // namespace ommat
