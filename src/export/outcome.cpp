#include "export/outcome.h"

#include <fmt/format.h>

#include <array>

#include "export/options.h"
#include "reports/text.h"

namespace ommat {
namespace {

std::string cause_of(Omission reason, const std::string& example) {
  const std::string such_as = ", such as " + in_quotes(example);
  switch (reason) {
    case Omission::not_chosen:
      return fmt::format("outside {} and {}", option::kEpisodes, option::kCamera);
    case Omission::not_asked:
      return fmt::format("that the job did not ask about{}", such_as);
    case Omission::pending:
      return "that the job has not finished; run it again to go on";
    case Omission::failed:
      return fmt::format("for which the job has an error{}; run it again with {}", such_as, option::kRetryFailed);
    case Omission::other_answer:
      return fmt::format("with another answer than those of {}", option::kOnly);
    case Omission::low_probability:
      return fmt::format("below {}", option::kMinProbability);
    case Omission::changed:
      return fmt::format("that changed after the job answered{}; run the job again", such_as);
    case Omission::missing:
      return fmt::format("that the source no longer has{}", such_as);
    case Omission::duplicate:
      return fmt::format("of which another copy stays{}", such_as);
    case Omission::empty_answer:
      return fmt::format("with an empty answer{}", such_as);
    case Omission::not_a_picture:
      return fmt::format("without a picture{}; export videos with {}, or label their frames with {}", such_as,
                         option::kFormat.with("folders"), option::kEvery);
    case Omission::no_rows:
      return fmt::format("without rows{}", such_as);
    case Omission::unreadable:
      break;
  }
  return "that cannot be read. The first: " + without_control_characters(example, '?');
}

}  // namespace

void ExportOutcome::leave_out(Omission reason, std::string_view example) {
  Omitted& omitted = left_out[reason];
  if (omitted.count++ == 0) omitted.example = example;
}

std::string ExportOutcome::line_on(Omission reason) const {
  const Omitted& omitted = left_out.at(reason);
  return fmt::format("left out {} {}", count_of(omitted.count, unit), cause_of(reason, omitted.example));
}

std::vector<std::string> ExportOutcome::omissions() const {
  std::vector<std::string> lines;
  lines.reserve(left_out.size());
  for (const auto& [reason, omitted] : left_out) lines.push_back(line_on(reason));
  return lines;
}

bool ExportOutcome::has_losses() const {
  return left_out.contains(Omission::changed) || left_out.contains(Omission::missing) ||
         left_out.contains(Omission::unreadable);
}

std::string ExportOutcome::summary(const std::string& to) const {
  std::size_t omitted = 0;
  for (const auto& [reason, each] : left_out) omitted += static_cast<std::size_t>(each.count);
  return fmt::format("{} exported{}{}{}: {}", count_of(exported, unit), contents.empty() ? "" : " ", contents,
                     omitted > 0 ? fmt::format(", {} left out", with_commas(omitted)) : "", to);
}

std::string_view name_of(Omission reason) {
  constexpr std::array kNames{"not_chosen",    "not_asked",    "pending",         "failed",    "changed",
                              "missing",       "other_answer", "low_probability", "duplicate", "empty_answer",
                              "not_a_picture", "no_rows",      "unreadable"};
  return kNames.at(static_cast<std::size_t>(reason));
}

}  // namespace ommat
