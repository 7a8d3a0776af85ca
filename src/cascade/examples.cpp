#include "cascade/examples.h"

#include <algorithm>

#include "base/hash.h"
#include "base/option.h"
#include "embeddings/stored_vector.h"
#include "eval/cases.h"
#include "reports/text.h"

namespace ommat {

LabelledExamples::LabelledExamples(const std::string& location, const std::optional<std::string>& label_column,
                                   const std::vector<std::string>& choices, const std::stop_token& stop) try {
  source_ = open_source({.location = location, .likely_columns = EvalCases::likely_columns()}, stop);
  const EvalCases cases(*source_,
                        {.request = {.answer_choices = choices},
                         .prompt = "?",
                         .expected_column = source_->field_names().empty() ? std::nullopt : label_column,
                         .scorer = ScorerSpec{ScorerSpec::Kind::choice}},
                        stop);
  choices_ = cases.classes().choices();
  if (choices_.size() < 2) {
    throw bad_input("{}: has fewer than two classes; add examples of another, or give {}", location, option::kChoices);
  }
  const auto add = [&](const JobItem& item, const EvalCase& read) {
    const std::optional<std::size_t> choice = cases.classes().spelled_by(read.expected);
    if (!choice) throw bad_input("{}: {} is none of the choices; add it to them", location, in_quotes(read.expected));
    examples_.push_back({item, item_seed(0, item.id), *choice});
  };
  cases.scan_cases(add, stop);

  // The order of their keys is a random one, which mixes the classes and stays the same as examples are added.
  std::ranges::stable_sort(examples_, {}, &Embedded::key);
  if (examples_.size() > kMaxLearnedExamples) {
    notes_.push_back(fmt::format("{} has {}; a random {} of them are used", option::kExamples,
                                 count_of(examples_.size(), "picture"), with_commas(kMaxLearnedExamples)));
    examples_.resize(kMaxLearnedExamples);
  }
} catch (const Error& error) {
  if (error.fault() != Fault::bad_input) throw;
  throw bad_input("{}: {}", option::kExamples, error.what());
}

std::string LabelledExamples::digest() const {
  Hasher digest;
  for (const Embedded& example : examples_) {
    digest.add_field(example.item.id).add_field(example.item.content_version).add_number(example.choice);
  }
  return digest.hex();
}

std::vector<LabelledExamples::Embedded> LabelledExamples::embed(EmbedOptions options,
                                                                const std::stop_token& stop) const {
  options.plan.retry_failed = true;
  options.scan = [this](const ItemVisitor& visit) {
    for (const Embedded& example : examples_) visit(example.item);
  };
  ensure_embeddings(*source_, options, stop);

  std::vector<Embedded> embedded = examples_;
  const StoredEmbeddings stored(options.plan.out, stop);
  stored.journal().for_each_result([&](const JobItem& item, const ItemResult& result) {
    if (result.error) throw bad_input("{}: {}; fix or remove that example", option::kExamples, *result.error);
    Embedded& example = embedded.at(static_cast<std::size_t>(item.position));
    example.item.id = item.id;  // the journal has told repeats apart
    example.vector = stored_vector(result, stored.dimension());
  });
  return embedded;
}

}  // namespace ommat
