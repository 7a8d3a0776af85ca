#include "review/review.h"

#include <utility>

#include "base/error.h"
#include "label/check_digest.h"
#include "label/outputs.h"
#include "review/typed_answers.h"

namespace ommat {

Review::Review(ReviewOptions options, const std::stop_token& stop)
    : options_(std::move(options)), job_(options_.folder, stop), answers_(job_, stop) {}

void Review::check(std::span<const ItemVerdict> verdicts, CheckKind kind, const std::stop_token& stop) {
  std::vector<TypedAnswers> readers;
  readers.reserve(answers_.prompts());
  for (std::size_t prompt = 0; prompt < answers_.prompts(); ++prompt) readers.emplace_back(job_.questions(), prompt);
  std::vector<Check> checks;
  for (const ItemVerdict& verdict : verdicts) {
    if (stop.stop_requested()) throw cancelled();
    const JobItem item = job_.journal().item_at(verdict.position).value();
    Check& check = checks.emplace_back(item.id, verdict.prompt, item.content_version, "", kind);
    if (!verdict.answer) continue;
    check.answer = readers.at(verdict.prompt).read(*verdict.answer);
    check.digest = check_digest(job_.labeller(), item, verdict.prompt, stop);
  }
  if (checks.empty()) return;

  const std::scoped_lock changing(change_mutex_);
  // An item stays in the audit or out of it: else a second look at the wrong answers alone would skew the sample.
  for (std::size_t i = 0; i < checks.size(); ++i) {
    const SheetRow row = with_sheet(checks[i].prompt, [&](const Sheet& sheet) { return sheet[verdicts[i].position]; });
    if (row.is_audited()) checks[i].kind = CheckKind::audit;
    if (row.teaches() && kind == CheckKind::audit) checks[i].kind = CheckKind::look;
  }
  CheckWriter(job_.journal()).add(checks);

  const std::scoped_lock lock(mutex_);
  for (std::size_t i = 0; i < checks.size(); ++i) {
    const Check& check = checks[i];
    Sheet& sheet = answers_.sheet(check.prompt);
    sheet[verdicts[i].position].check = check.answer ? sheet.number_of(*check.answer) : kNoAnswer;
    sheet[verdicts[i].position].kind = check.kind;
  }
}

std::int64_t Review::actions() const { return CheckWriter(job_.journal()).last_action(); }

std::vector<ItemVerdict> Review::undo() {
  const std::scoped_lock changing(change_mutex_);
  if (actions() == 0) throw bad_input("{}: has no checks, so there is nothing to undo", job_.folder().string());
  const CheckAction undone = CheckWriter(job_.journal()).undo();

  const std::scoped_lock lock(mutex_);
  CheckReader reader(job_.journal());
  std::vector<ItemVerdict> items;
  for (const Check& check : undone.checks) {
    const std::optional<std::int64_t> position = answers_.position_of(check.item);
    if (!position || check.prompt >= answers_.prompts()) continue;
    answers_.read_checks(job_.labeller(), job_.journal().item_at(*position).value(), reader);
    items.push_back({.position = *position, .prompt = check.prompt});
  }
  return items;
}

bool Review::write_outputs(const std::stop_token& stop) {
  const std::scoped_lock changing(change_mutex_);
  if (!CheckWriter(job_.journal()).has_unwritten()) return false;
  write_label_outputs(job_.labeller(), job_.journal(), job_.folder(), {}, stop);
  if (!stop.stop_requested()) CheckWriter(job_.journal()).mark_written();
  return true;
}

}  // namespace ommat
