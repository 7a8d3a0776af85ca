#include "review/review.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cascade/relearner.h"
#include "label/check_digest.h"
#include "label/outputs.h"
#include "review/typed_answers.h"

namespace ommat {

// Of one prompt.
struct Review::Learning {
  bool is_outdated = true;  // guarded by mutex_, and the rest by learning_mutex_
  std::unique_ptr<Relearner> relearner;
  std::optional<std::vector<float>> unsaved;  // a row of probabilities for each position, where the journal has others
};

namespace {

std::filesystem::path with_answers(const std::filesystem::path& folder) {
  std::error_code unreadable;
  if (std::filesystem::exists(folder / kJournalName, unreadable) || unreadable || !StoredEmbeddings::exist_in(folder)) {
    return folder;
  }
  throw bad_input("{}: has embeddings and no answers; label the same source with this folder as {}, which reuses them",
                  folder.string(), option::kOut);
}

struct KnownLabels {
  std::vector<KnownLabel> checks;
  std::vector<KnownLabel> labels;  // the checks, and the labels that the other items came with
  bool has_unseen_labels = false;
};

KnownLabels known_labels(const Sheet& sheet) {
  KnownLabels known;
  for (std::int64_t position = 0; position < sheet.size(); ++position) {
    const SheetRow& row = sheet[position];
    if (row.teaches()) known.checks.push_back({position, static_cast<std::size_t>(row.check)});
    const AnswerNumber label = row.is_checked() ? row.check : row.given;
    if (label != kNoAnswer) known.labels.push_back({position, static_cast<std::size_t>(label)});
    known.has_unseen_labels = known.has_unseen_labels || row.unseen_label() != kNoAnswer;
  }
  return known;
}

}  // namespace

Review::Review(ReviewOptions options, const std::stop_token& stop)
    : options_(std::move(options)),
      job_(with_answers(options_.folder), stop),
      embeddings_(job_, options_, stop),
      answers_(job_, options_.expected_column, stop),
      learning_(answers_.prompts()) {}

Review::~Review() = default;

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
    learning_[check.prompt].is_outdated = true;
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
    learning_[check.prompt].is_outdated = true;
    items.push_back({.position = *position, .prompt = check.prompt});
  }
  return items;
}

void Review::embed(const std::function<void(const JobProgress&)>& on_progress, const std::stop_token& stop) {
  embeddings_.make(on_progress, stop);
  const std::scoped_lock learning(learning_mutex_);
  const std::scoped_lock lock(mutex_);
  for (Learning& one : learning_) {
    one.relearner.reset();
    one.is_outdated = true;
  }
}

void Review::learn(const std::stop_token& stop) {
  const std::scoped_lock learning(learning_mutex_);
  for (std::size_t prompt = 0; prompt < learning_.size(); ++prompt) {
    try {
      learn_prompt(prompt, stop);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      learning_[prompt].is_outdated = true;
      throw;
    }
  }
}

void Review::learn_prompt(std::size_t prompt, const std::stop_token& stop) {
  Learning& learning = learning_[prompt];
  Sheet& sheet = answers_.sheet(prompt);
  KnownLabels known;
  {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(learning.is_outdated, false) || sheet.choices() == 0) return;
    known = known_labels(sheet);
  }
  if (!learning.relearner && !known.labels.empty()) learning.relearner = embeddings_.open_relearner(prompt, stop);
  // Where the embeddings were removed, what they taught stays.
  if (!learning.relearner && !known.checks.empty()) return;

  const auto items = static_cast<std::size_t>(sheet.size());
  std::vector<Guess> guesses(items);
  std::vector<float> rows;
  if (!known.checks.empty()) {
    learning.relearner->answer(known.checks, [&](std::int64_t position, std::span<const float> probabilities) {
      const auto at = static_cast<std::size_t>(position);
      rows.resize(items * sheet.choices());
      std::ranges::copy(probabilities, &rows.at(at * sheet.choices()));
      guesses.at(at) = Guess::of(probabilities);
    });
  }
  std::optional<std::vector<std::int64_t>> suspects;
  if (learning.relearner && known.has_unseen_labels) suspects = learning.relearner->suspects(known.labels);

  const std::scoped_lock lock(mutex_);
  bool has_changed = false;
  for (std::int64_t position = 0; position < sheet.size(); ++position) {
    SheetRow& row = sheet[position];
    const Guess guess = row.own.answer == kNoAnswer ? Guess() : guesses[static_cast<std::size_t>(position)];
    has_changed = std::exchange(row.learned, guess) != guess || has_changed;
  }
  if (has_changed) learning.unsaved = std::move(rows);
  if (suspects) sheet.rank_suspects(std::move(*suspects));
}

void Review::write_outputs(Edition edition, const std::stop_token& stop) {
  const std::scoped_lock learning(learning_mutex_);
  const std::scoped_lock changing(change_mutex_);
  // With both held, nothing changes the sheets.
  for (std::size_t prompt = 0; prompt < learning_.size(); ++prompt) {
    std::optional<std::vector<float>>& rows = learning_[prompt].unsaved;
    if (!rows) continue;
    const Sheet& sheet = answers_.sheet(prompt);
    CheckWriter(job_.journal()).revise(prompt, [&](std::int64_t position) -> std::span<const float> {
      if (sheet[position].learned.answer == kNoAnswer) return {};
      return std::span(*rows).subspan(static_cast<std::size_t>(position) * sheet.choices(), sheet.choices());
    });
    rows.reset();
  }
  if (!CheckWriter(job_.journal()).has_unwritten()) return;

  std::stop_source no_thumbnails;
  no_thumbnails.request_stop();
  write_label_outputs(job_.labeller(), job_.journal(), job_.folder(), {},
                      edition == Edition::draft ? no_thumbnails.get_token() : stop);
  if (edition == Edition::final && !stop.stop_requested()) CheckWriter(job_.journal()).mark_written();
}

}  // namespace ommat
