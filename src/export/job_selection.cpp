#include "export/job_selection.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "base/ascii.h"
#include "base/unicode.h"
#include "export/copies.h"
#include "label/final_labels.h"
#include "reports/text.h"

namespace ommat {
namespace {

// The choice with exactly this name, or else the only one that differs just in letter case.
std::optional<std::string> choice_named(const std::vector<std::string>& choices, std::string_view name) {
  if (std::ranges::count(choices, name) > 0) return std::string(name);
  const auto is_alike = [folded = fold_text(ascii::trim(name))](const auto& one) { return fold_text(one) == folded; };
  if (std::ranges::count_if(choices, is_alike) != 1) return std::nullopt;
  return *std::ranges::find_if(choices, is_alike);
}

// Choices may also be listed with commas, as they were for the job.
std::set<std::string> wanted_answers(const std::vector<std::string>& given, const std::vector<std::string>& choices) {
  if (choices.empty()) return {given.begin(), given.end()};
  std::set<std::string> answers;
  for (const std::string& text : given) {
    const char separator = choice_named(choices, text) ? '\0' : ',';
    for (const std::string_view name : ascii::split(text, separator)) {
      const std::optional<std::string> choice = choice_named(choices, name);
      if (!choice) {
        throw bad_input("{} is {}, which is not among the job's choices; give some of {}", option::kOnly,
                        in_quotes(text), without_control_characters(fmt::to_string(fmt::join(choices, ", ")), '?'));
      }
      answers.insert(*choice);
    }
  }
  return answers;
}

double probability_of(const Label& label) {
  if (label.answered_by == AnsweredBy::person) return 1;
  const bool is_known = label.choice_scores && !label.choice_scores->probabilities.empty();
  return is_known ? std::ranges::max(label.choice_scores->probabilities) : 0;
}

}  // namespace

const std::vector<std::string>& choices_of(const StoredLabelJob& job) { return job.questions().choices(0); }

JobSelection::JobSelection(const StoredLabelJob& job, const ExportOptions& options,
                           const std::filesystem::path& scratch_folder, std::stop_token stop)
    : job_(job), options_(options), stop_(std::move(stop)), answers_(wanted_answers(options.only, choices_of(job))) {
  if (options.min_probability && choices_of(job).empty()) {
    throw bad_input("{}: the job had no {}, so its answers have no probabilities; leave {} out", job.folder().string(),
                    option::kChoices, option::kMinProbability);
  }
  if (const auto& chosen = options.selection.episodes) episodes_.insert(chosen->begin(), chosen->end());
  changes_.emplace(job, scratch_folder, stop_);
}

bool JobSelection::is_chosen(const JobItem& item) const {
  const Selection& selection = options_.selection;
  if (selection.episodes && !episodes_.contains(item.episode_index.value_or(-1))) return false;
  // An answer about an episode holds whichever cameras go with it.
  if (!selection.cameras || options_.format == ExportFormat::lerobot) return true;
  return std::ranges::count(*selection.cameras, item.camera.value_or("")) > 0;
}

std::optional<Omission> JobSelection::judge(const JobItem& item, const Label& label) const {
  if (const std::optional<Omission> change = changes_->of(item)) return change;
  if (!answers_.empty() && !answers_.contains(label.answer)) return Omission::other_answer;
  if (probability_of(label) < options_.min_probability.value_or(0)) return Omission::low_probability;
  return duplicates_.contains(item.position) ? std::optional(Omission::duplicate) : std::nullopt;
}

// Of the copies that are selected, one that a person checked stays, or else the first of their group.
void JobSelection::drop_duplicates(std::vector<std::string>& notes) {
  struct Copy {
    std::int64_t position = 0;
    std::string answer;
    bool is_checked = false;
  };
  if (job_.journal().counts().answered == 0) return;
  const std::vector<DuplicateGroup> groups = find_copies(job_, changes_->reach(), options_, notes, stop_);
  // By id, since the source may have gained or lost items after the job.
  std::unordered_map<std::string_view, std::optional<Copy>> selected;
  for (const DuplicateGroup& group : groups) {
    for (const Duplicate& item : group) selected[item.id];
  }
  for_each([&](const JobItem& item, const std::vector<Label>& labels, std::optional<Omission> omission) {
    const auto found = selected.find(item.id);
    if (omission || found == selected.end()) return;
    found->second = Copy{item.position, labels.front().answer, labels.front().answered_by == AnsweredBy::person};
  });

  std::int64_t differing = 0;
  std::string_view example;
  for (const DuplicateGroup& group : groups) {
    const Copy* kept = nullptr;
    for (const Duplicate& item : group) {
      const std::optional<Copy>& copy = selected[item.id];
      if (copy && (kept == nullptr || (copy->is_checked && !kept->is_checked))) kept = &*copy;
    }
    for (const Duplicate& item : group) {
      const std::optional<Copy>& copy = selected[item.id];
      if (!copy || &*copy == kept) continue;
      duplicates_.insert(copy->position);
      if (copy->answer != kept->answer && differing++ == 0) example = item.id;
    }
  }
  if (differing == 0) return;
  notes.push_back(fmt::format("{} had another answer than the copy that stays, such as {}",
                              count_of(differing, "duplicate"), in_quotes(example)));
}

void JobSelection::for_each(const Visitor& visit) const {
  const Journal& journal = job_.journal();
  for_each_final_label(job_.labeller(), journal,
                       [&](const JobItem& item, const std::vector<Label>& labels, const auto& error) {
                         if (stop_.stop_requested()) throw cancelled();
                         visit(item, labels,
                               !is_chosen(item) ? Omission::not_chosen
                               : error          ? Omission::failed
                                                : judge(item, labels.front()));
                       });
  constexpr std::size_t kPage = 4096;
  for (auto items = journal.pending(0, kPage); !items.empty();
       items = journal.pending(items.back().position + 1, kPage)) {
    for (const JobItem& item : items) visit(item, {}, is_chosen(item) ? Omission::pending : Omission::not_chosen);
  }
}

void JobSelection::for_each_taken(ExportOutcome& outcome,
                                  const std::function<void(const JobItem&, const std::vector<Label>&)>& visit) const {
  const std::int64_t total = job_.journal().counts().items;
  for_each([&](const JobItem& item, const std::vector<Label>& labels, std::optional<Omission> omission) {
    if (omission) return outcome.leave_out(*omission, item.id);
    options_.on_progress("writing", item.position, total);
    visit(item, labels);
  });
}

}  // namespace ommat
