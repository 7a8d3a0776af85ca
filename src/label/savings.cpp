#include "label/savings.h"

#include <optional>
#include <variant>

#include "base/option.h"
#include "policy/cascade_plan.h"
#include "reports/text.h"

namespace ommat {
namespace {

constexpr std::int64_t kManyItems = 200;

Request at_low_detail(Request request) {
  const auto lower = [](auto& part) {
    if constexpr (requires { part.detail; }) part.detail = Detail::low;
  };
  for (Part& part : request.messages.back().parts) std::visit(lower, part);
  return request;
}

std::optional<std::string> detail_note(const Labeller& labeller, std::span<const JobItem> sample, Backend& backend,
                                       const std::stop_token& stop) {
  std::size_t items = 0;
  std::size_t tokens = 0;
  std::size_t low_tokens = 0;
  for (const JobItem& item : sample) {
    try {
      const Request request = labeller.ask(item, 0, stop).front();
      const std::size_t low = backend.validate(at_low_detail(request))->prompt_tokens();
      tokens += backend.validate(request)->prompt_tokens();
      low_tokens += low;
      ++items;
    } catch (const Error& error) {
      if (error.fault() == Fault::cancelled) throw;  // the job itself will report any other
    }
  }
  if (items == 0 || 2 * tokens < 3 * low_tokens) return std::nullopt;
  return fmt::format("{} would take about {} tokens an item in place of {}, and choices seldom need more",
                     option::kDetail.with("low"), with_commas(low_tokens / items), with_commas(tokens / items));
}

}  // namespace

std::vector<std::string> savings_notes(const Labeller& labeller, std::int64_t items, std::span<const JobItem> sample,
                                       Backend& backend, const std::stop_token& stop) {
  std::vector<std::string> notes;
  if (items < kManyItems || labeller.questions().request.answer_choices.empty()) return notes;
  if (labeller.asks_one_question()) {
    const std::size_t questions = default_questions(static_cast<std::size_t>(items));
    notes.push_back(fmt::format(
        "{} would ask the model about {} of these {}, and save {} of its calls: a small model answers the rest",
        option::kCascade, questions, count_of(items, "item"),
        percent_text(1 - static_cast<double>(questions) / static_cast<double>(items))));
  }
  if (std::optional<std::string> note = detail_note(labeller, sample, backend, stop)) notes.push_back(*std::move(note));
  return notes;
}

}  // namespace ommat
