#include "cascade/judge.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/completion_json.h"
#include "base/json.h"
#include "journal/rows.h"
#include "reports/text.h"

namespace ommat {
namespace {

constexpr const char* kJudgeJournalKind = "cascade";

std::size_t place_of_choice(const std::string& answer, const std::vector<std::string>& choices) {
  const auto found = std::ranges::find(choices, answer);
  if (found == choices.end()) throw bad_input("the model's answer, {}, is none of the choices", in_quotes(answer));
  return static_cast<std::size_t>(found - choices.begin());
}

// A label job's result, with the tokens added.
std::string judged_as_result(const Answer& answer, const std::vector<std::string>& choices) {
  const Answer::Choice& choice = answer.choices.front();
  Json json = {{"answer", choices[place_of_choice(choice.text, choices)]},
               {"finish", name_of(choice.reason)},
               {"prompt_tokens", answer.end.usage.prompt_tokens},
               {"completion_tokens", answer.end.usage.completion_tokens}};
  journal_rows::store_choice_scores(answer.end.choice_scores, json);
  return to_text(Json::array({std::move(json)}));
}

JudgeAnswer read_judged(const ItemResult& result, const std::vector<std::string>& choices) {
  if (result.error) return {.error = result.error};
  const Json json = from_text(result.text).at(0);
  JudgeAnswer answer{.choice = place_of_choice(json.at("answer").get<std::string>(), choices),
                     .scores = journal_rows::stored_choice_scores(json),
                     .usage = {.prompt_tokens = json.value("prompt_tokens", std::size_t{0}),
                               .completion_tokens = json.value("completion_tokens", std::size_t{0})}};
  if (answer.scores && answer.scores->probabilities.size() != choices.size()) answer.scores.reset();
  return answer;
}

}  // namespace

Judge::Judge(const std::filesystem::path& file, const Settings& settings, const Source& source,
             const JudgeQuestion& question, std::uint64_t seed, bool retry_failed)
    : journal_(file, kJudgeJournalKind), source_(source), question_(question), seed_(seed) {
  journal_.agree(settings);
  if (retry_failed) journal_.retry_failed();
}

std::vector<JudgeAnswer> Judge::ask(std::span<const JobItem> items, const RunOptions& options,
                                    const std::stop_token& stop) {
  const std::vector<std::string>& choices = question_.request.answer_choices;
  journal_.list([items](const ItemVisitor& visit) { std::ranges::for_each(items, visit); });
  if (journal_.counts().pending() > 0) {
    Work work = reading_from(source_, {.content_version = question_.content_version});
    work.read_in_order = nullptr;  // the items are far apart
    work.ask = [this](const JobItem& item, const std::stop_token& item_stop) {
      Request request = question_.request;
      request.sampling.seed = request.sampling.temperature > 0 ? item_seed(seed_, item.id) : 0;
      request.messages.push_back({"user", source_.media(item, item_stop)});
      request.messages.back().parts.emplace_back(question_.prompt);
      return std::vector{std::move(request)};
    };
    work.conclude = [&choices](const JobItem&, const std::vector<Answer>& answers) {
      return judged_as_result(answers.front(), choices);
    };
    run_job(journal_, work, submit_to(question_.backend()), options, stop);
  }
  std::vector<JudgeAnswer> answers;
  answers.reserve(items.size());
  journal_.for_each_result(
      [&](const JobItem&, const ItemResult& result) { answers.push_back(read_judged(result, choices)); });
  return answers;
}

}  // namespace ommat
