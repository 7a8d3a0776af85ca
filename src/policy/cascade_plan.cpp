#include "policy/cascade_plan.h"

#include <algorithm>
#include <ranges>

namespace ommat {
namespace {

using StepKind = CascadeStep::Kind;

constexpr std::size_t kLeastRound = 10;
constexpr std::size_t kMostAudited = 300;

CascadeStep step_of(StepKind kind, std::size_t questions, bool drops_audit = false) {
  return questions == 0 ? CascadeStep() : CascadeStep{kind, questions, drops_audit};
}

// The audit after `more` questions that all match.
Audit with_matches(Audit audit, std::size_t more) {
  more = std::min(more, audit.items - audit.known);
  for (std::size_t* count : {&audit.known, &audit.known_matches, &audit.sampled, &audit.sampled_matches})
    *count += more;
  return audit;
}

// The size of the shortest sample that could show `agreement`.
std::size_t shortest_audit(Audit audit, double agreement) {
  audit = {audit.items, audit.known - audit.sampled,
           audit.known_matches - std::min(audit.sampled, audit.known_matches)};
  const auto sizes = std::views::iota(std::size_t{0}, audit.items - audit.known);
  const auto falls_short = [&](std::size_t size) { return with_matches(audit, size).share().low < agreement; };
  return static_cast<std::size_t>(std::ranges::partition_point(sizes, falls_short) - sizes.begin());
}

// Rounds grow with what is known, so that their number is logarithmic.
std::size_t round_size(std::size_t so_far) { return std::max(kLeastRound, so_far / 4); }

CascadeStep spend_all(std::size_t left, std::size_t audit_size, const CascadeProgress& progress) {
  if (left == progress.unasked) return step_of(StepKind::teach, left);
  const std::size_t for_audit = std::min(left, audit_size - std::min(audit_size, progress.audit.sampled));
  if (left == for_audit) return step_of(StepKind::audit, left);
  return step_of(StepKind::teach, std::min(left - for_audit, round_size(progress.taught)));
}

// An audit can pass at only two sizes, since one that could stop whenever it liked would pass too often. It fails as
// soon as it can no longer pass.
CascadeStep show_agreement(double agreement, std::size_t left, std::size_t reserve, const CascadeProgress& progress) {
  const Audit& audit = progress.audit;
  const std::size_t first_look = shortest_audit(audit, agreement);
  const std::size_t last_look = 3 * first_look;
  const bool may_pass = audit.sampled_matches == audit.sampled || audit.sampled >= last_look;
  if (may_pass && audit.share().low >= agreement) return {};

  const std::size_t to_go = (audit.sampled < first_look ? first_look : last_look) - std::min(audit.sampled, last_look);
  const bool has_failed = with_matches(audit, last_look - std::min(audit.sampled, last_look)).share().low < agreement;
  if ((has_failed || progress.taught == 0) && left > reserve) {
    return step_of(StepKind::teach, std::min(left - reserve, 2 * round_size(progress.taught + audit.sampled)), true);
  }
  return step_of(StepKind::audit, has_failed ? left : std::min({left, to_go, round_size(audit.sampled)}));
}

}  // namespace

std::size_t default_questions(std::size_t items) { return std::clamp<std::size_t>(items * 15 / 100, 30, 300); }

CascadeStep next_cascade_step(const CascadeGoal& goal, const CascadeProgress& progress) {
  const std::size_t allowed = goal.most_questions - std::min(goal.most_questions, progress.questions);
  const std::size_t left = std::min(allowed, progress.unasked);
  const std::size_t audit_size = std::min(goal.most_questions / 3, kMostAudited);
  if (!goal.agreement) return spend_all(left, audit_size, progress);
  return show_agreement(*goal.agreement, left, left == progress.unasked ? 0 : audit_size, progress);
}

}  // namespace ommat
