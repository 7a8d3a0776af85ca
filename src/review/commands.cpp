#include "review/commands.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "reports/text.h"
#include "review/corrections.h"
#include "review/given_labels.h"

namespace ommat {
namespace {

// Items that a person picked would make the estimate wrong. A few may have been passed over.
void require_random_sample(const Review& review, const std::vector<ItemVerdict>& verdicts) {
  for (std::size_t prompt = 0; prompt < review.items().prompts(); ++prompt) {
    review.with_sheet(prompt, [&](const Sheet& sheet) {
      std::set<std::int64_t> undrawn;
      for (const ItemVerdict& verdict : verdicts) {
        if (verdict.prompt == prompt && !sheet[verdict.position].is_checked()) undrawn.insert(verdict.position);
      }
      for (const std::int64_t drawn : sheet.audit_sample(undrawn.size() + undrawn.size() / 4)) undrawn.erase(drawn);
      if (undrawn.empty()) return;
      throw bad_input("{} is not next in the random sample; check the items that {} with {} gives, or leave {} out",
                      in_quotes(review.items().item(*undrawn.begin()).id), option::kNext, kAuditOption, kAuditOption);
    });
  }
}

CheckKind kind_of_table(const Review& review, const std::vector<ItemVerdict>& verdicts) {
  std::set<std::int64_t> items;
  for (const ItemVerdict& verdict : verdicts) items.insert(verdict.position);
  const std::size_t finished = static_cast<std::size_t>(review.items().size()) - review.items().pending();
  return is_nearly_all(items.size(), finished) ? CheckKind::import : CheckKind::look;
}

void take_corrections(Review& review, const ReviewSteps& steps, const std::stop_token& stop) {
  Corrections table = read_corrections(steps.corrections.value(), review, stop);
  for (const std::string& note : table.notes) review.options().on_note(note);
  if (steps.audit) require_random_sample(review, table.verdicts);
  const CheckKind kind = steps.audit ? CheckKind::audit : kind_of_table(review, table.verdicts);
  // People add rows to one table and give it again. A repeated answer is stored only if it confirms an imported label.
  std::erase_if(table.verdicts, [&](const ItemVerdict& verdict) {
    return review.with_sheet(verdict.prompt, [&](const Sheet& sheet) {
      const SheetRow& row = sheet[verdict.position];
      const bool is_second_look = row.kind == CheckKind::import && kind != CheckKind::import;
      return row.is_checked() && sheet.text_of(row.check) == verdict.answer && !is_second_look;
    });
  });
  review.check(table.verdicts, kind, stop);
}

// The learner does nothing for fewer than two corrections.
bool can_learn(const Sheet& sheet) {
  std::size_t corrections = 0;
  bool is_open = false;
  for (std::int64_t position = 0; position < sheet.size(); ++position) {
    const SheetRow& row = sheet[position];
    corrections += row.teaches() && row.is_corrected() ? 1 : 0;
    is_open = is_open || (row.answer() != kNoAnswer && (!row.is_checked() || row.kind == CheckKind::import));
  }
  return sheet.choices() > 0 && corrections >= 2 && is_open;
}

// If learning fails, the outputs still get the checks.
void learn_or_write(Review& review, const std::stop_token& stop) {
  try {
    review.learn(stop);
  } catch (const Error&) {
    review.write_outputs(Review::Edition::draft, stop);
    throw;
  }
}

// The checks are safe and the outputs have them, so an embedder that cannot be had only costs the learning.
void embed_to_learn(Review& review, const ReviewSteps& steps, const std::stop_token& stop) {
  bool is_useful = false;
  for (std::size_t prompt = 0; prompt < review.items().prompts(); ++prompt) {
    is_useful = is_useful || review.with_sheet(prompt, can_learn);
  }
  if (!is_useful) return;
  learn_or_write(review, stop);
  if (review.embeddings().are_complete()) return;
  review.write_outputs(Review::Edition::draft, stop);
  review.options().on_note("the checks are saved; embedding the items, to answer the others again from them");
  try {
    review.embed(steps.on_progress, stop);
  } catch (const Error& error) {
    if (error.fault() == Fault::cancelled) throw;
    review.options().on_note(fmt::format("warning: items without an embedding keep their answers: {}. {} tries again",
                                         error.what(), kEmbedOption));
  }
}

}  // namespace

void bring_up_to_date(Review& review, const std::stop_token& stop) {
  learn_or_write(review, stop);
  review.write_outputs(Review::Edition::final, stop);
}

void require_prompt(const Review& review, std::size_t prompt) {
  if (prompt < review.items().prompts()) return;
  throw bad_input("{} is {}, and the job has {}; count them from 1", option::kPrompt, prompt + 1,
                  count_of(review.items().prompts(), "prompt"));
}

ReviewOutcome run_review(Review& review, const ReviewSteps& steps, const std::stop_token& stop) {
  require_prompt(review, steps.prompt);
  for (const std::string& note : review.items().notes()) review.options().on_note(note);
  if (steps.undo) review.options().on_note(fmt::format("took back {}", count_of(review.undo().size(), "check")));
  if (steps.corrections) take_corrections(review, steps, stop);
  if (steps.embed == true) {
    review.write_outputs(Review::Edition::draft, stop);
    review.embed(steps.on_progress, stop);
  } else if (steps.corrections && !steps.embed) {
    embed_to_learn(review, steps, stop);
  }
  bring_up_to_date(review, stop);

  return review.with_sheet(steps.prompt, [&](const Sheet& sheet) {
    ReviewOutcome outcome{.totals = sheet.totals()};
    if (!steps.next) return outcome;
    for (const std::int64_t at : steps.audit ? sheet.audit_sample(*steps.next) : sheet.worth_a_look(*steps.next)) {
      outcome.next.push_back(review.items().item(at).id);
    }
    return outcome;
  });
}

std::string ReviewOutcome::summary() const {
  const Audit& audit = totals.audit;
  std::string text = fmt::format("{} of {} checked, {} corrected", with_commas(totals.checked),
                                 count_of(audit.items, "item"), with_commas(totals.corrected));
  if (totals.relearned > 0) text += fmt::format("; that changed {}", count_of(totals.relearned, "other answer"));
  if (audit.sampled == 0) return text;
  return text + fmt::format("\nabout {} of the answers are right ({} at 95% confidence), by {} of {}",
                            percent_text(audit.share().value), interval_text(audit.share()),
                            with_commas(audit.sampled_matches), count_of(audit.sampled, "random check"));
}

Json totals_json(const SheetTotals& totals) {
  const Audit& audit = totals.audit;
  const Rate share = audit.share();
  const Json estimate = {{"sampled", audit.sampled},
                         {"right", audit.sampled_matches},
                         {"accuracy", share.value},
                         {"low", share.low},
                         {"high", share.high}};
  return {{"items", audit.items},
          {"checked", totals.checked},
          {"corrected", totals.corrected},
          {"relearned", totals.relearned},
          {"audit", audit.sampled > 0 ? estimate : Json()}};
}

}  // namespace ommat
