#include "label/labeller.h"

#include <algorithm>
#include <utility>

#include "base/answer.h"
#include "base/ascii.h"
#include "base/completion_json.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/option.h"
#include "base/utf8.h"
#include "journal/refusals.h"
#include "journal/rows.h"
#include "markdown/page_request.h"

namespace ommat {
namespace {

// What stands between braces may be a column's name, which helps to find a table's header.
std::vector<std::string> braced_names(const std::vector<std::string>& prompts) {
  std::vector<std::string> names;
  for (const std::string& prompt : prompts) {
    for (std::size_t open = prompt.find('{'); open != std::string::npos; open = prompt.find('{', open + 1)) {
      const std::size_t close = prompt.find_first_of("{}", open + 1);
      if (close != std::string::npos && prompt[close] == '}')
        names.push_back(prompt.substr(open + 1, close - open - 1));
    }
  }
  return names;
}

std::string labels_as_result(const std::vector<Answer>& answers, bool as_markdown) {
  std::vector<Label> labels;
  labels.reserve(answers.size());
  for (const Answer& answer : answers) {
    check_content_filter(answer);
    check_answered(answer);
    const Answer::Choice& choice = answer.choices.front();
    labels.push_back({std::string(ascii::trim(choice.text)), choice.reason, answer.end.choice_scores, AnsweredBy::model,
                      choice.reasoning});
    if (as_markdown) {
      labels.back().doctags = std::exchange(labels.back().answer, markdown_of(choice));
    } else {
      notice_lost_structure(choice);
    }
  }
  return store_labels(labels);
}

}  // namespace

const char* name_of(AnsweredBy who) {
  return who == AnsweredBy::model ? "model" : (who == AnsweredBy::embedding ? "embedding" : "person");
}

std::string store_labels(const std::vector<Label>& labels) {
  Json all = Json::array();
  for (const Label& label : labels) {
    Json stored = {{"answer", label.answer}, {"finish", name_of(label.reason)}};
    journal_rows::store_choice_scores(label.choice_scores, stored);
    if (label.answered_by != AnsweredBy::model) stored["by"] = name_of(label.answered_by);
    if (!label.reasoning.empty()) stored["reasoning"] = label.reasoning;
    if (label.doctags) stored["doctags"] = *label.doctags;
    all.push_back(std::move(stored));
  }
  return to_text(all);
}

std::vector<Label> read_labels(const std::string& result) {
  std::vector<Label> labels;
  for (const Json& stored : from_text(result)) {
    Label& label = labels.emplace_back(Label{.answer = stored.at("answer").get<std::string>()});
    for (const FinishReason reason :
         {FinishReason::length, FinishReason::tool_calls, FinishReason::content_filter, FinishReason::repetition}) {
      if (stored.at("finish").get_ref<const std::string&>() == name_of(reason)) label.reason = reason;
    }
    label.reasoning = stored.value("reasoning", "");
    if (stored.contains("doctags")) label.doctags = stored.at("doctags").get<std::string>();
    label.choice_scores = journal_rows::stored_choice_scores(stored);
    for (const AnsweredBy who : {AnsweredBy::embedding, AnsweredBy::person}) {
      if (stored.value("by", "") == name_of(who)) label.answered_by = who;
    }
  }
  return labels;
}

Labeller::Labeller(LabelQuestions questions, const std::stop_token& stop) : questions_(std::move(questions)) {
  const std::vector<std::string>& prompts = questions_.prompts;
  if (prompts.empty() || prompts.size() > kMaxLabelPrompts) {
    throw bad_input("{} prompts are given; give 1 to {}", prompts.size(), kMaxLabelPrompts);
  }
  questions_.share_equal_formats();
  if (questions_.markdown) {
    if (prompts.size() > 1)
      throw bad_input("{} prompts are given, and {} takes one", prompts.size(), option::kMarkdown);
    for_markdown(questions_.request);  // to refuse choices or a schema before a model loads
  }
  questions_.source.likely_columns = braced_names(prompts);
  source_ = open_source(questions_.source, stop);
  for (const std::string& prompt : prompts) {
    if (!is_utf8(prompt)) throw bad_input("the prompt is not UTF-8; check the terminal's encoding");
    if (ascii::trim(prompt).empty()) throw bad_input("the prompt is empty; give the question to ask about each item");
    for (const std::string& field : templates_.emplace_back(prompt, source_->field_names()).fields()) {
      if (std::ranges::count(fields_, field) == 0) fields_.push_back(field);
    }
  }
}

std::string Labeller::content_version(const JobItem& item, const std::string& media_version) const {
  if (fields_.empty()) return media_version;
  constexpr std::size_t kDigits = 24;
  Hasher values;
  for (const std::string& field : fields_) {
    const auto value = item.fields.find(field);
    values.add_field(value == item.fields.end() ? "" : value->second);
  }
  return media_version + " " + values.hex().substr(0, kDigits);
}

std::vector<std::string> Labeller::scan(const ItemVisitor& visit, const std::stop_token& stop) const {
  std::vector<std::string> carried = fields_;
  for (const OutputColumn& column : source_->kept_columns()) {
    if (std::ranges::count(fields_, column.name) == 0) carried.push_back(column.name);
  }
  if (fields_.empty()) return source_->scan(carried, visit, stop);
  const auto version_fields = [&](JobItem item) {
    item.content_version = content_version(item, item.content_version);
    visit(std::move(item));
  };
  return source_->scan(carried, version_fields, stop);
}

void Labeller::agree(Journal& journal, Settings model, bool is_shared) const {
  Settings settings = std::move(model);
  settings.merge(source_->settings());
  settings.merge(questions_.settings());
  journal.agree(settings, is_shared);
  if (is_sampled()) journal.agree_on_seed(questions_.seed, is_shared);
}

void Labeller::check(Backend& backend) const {
  for (std::size_t i = 0; i < templates_.size(); ++i) {
    Request request = questions_.request_for(i);
    request.messages.push_back({"user", {plain_picture(source_->name()), templates_[i].fill({}) + "?"}});
    static_cast<void>(backend.validate(std::move(request)));
  }
}

std::vector<Request> Labeller::ask(const JobItem& item, std::uint64_t seed, const std::stop_token& stop) const {
  const std::vector<Part> media = source_->media(item, stop);
  std::vector<Request> requests(templates_.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    requests[i] = questions_.request_for(i);
    requests[i].sampling.seed = is_sampled() ? item_seed(seed + i, item.id) : 0;
    requests[i].messages.push_back({"user", media});
    requests[i].messages.back().parts.emplace_back(templates_[i].fill(item.fields));
  }
  return requests;
}

void Labeller::run(Journal& journal, Backend& backend, const RunOptions& options, const std::stop_token& stop) const {
  const std::uint64_t seed = is_sampled() ? journal.agree_on_seed(questions_.seed) : 0;
  const Work work{
      .ask = [&](const JobItem& item, const std::stop_token& item_stop) { return ask(item, seed, item_stop); },
      .conclude = [this](const JobItem&,
                         const std::vector<Answer>& answers) { return labels_as_result(answers, questions_.markdown); },
      .content_version = std::bind_front(&Labeller::content_version, this)};
  run_job(journal, reading_from(*source_, work), submit_to(backend, questions_.default_max_tokens()), options, stop);
}

}  // namespace ommat
