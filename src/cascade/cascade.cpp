#include "cascade/cascade.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "base/ascii.h"
#include "base/option.h"
#include "cascade/questioning.h"
#include "cascade/zero_shot.h"
#include "embeddings/stored_vector.h"
#include "reports/text.h"

namespace ommat {
namespace {

constexpr const char* kFinishedNote = "cascade.finished";
constexpr double kMostQuestions = 1e9;

void check_cascade_options(const CascadeOptions& options, const ModelOptions& model, bool model_embeds) {
  if (!options.asks_model && (options.ask || options.agreement)) {
    throw bad_input("{} is for a cascade; add {}", options.ask ? option::kAsk : option::kAgreement, option::kCascade);
  }
  if (model_embeds && options.asks_model) {
    throw bad_input("{} is an embedding model, which {} cannot put questions to; name it with {} instead",
                    option::kModel, option::kCascade, option::kEmbedder);
  }
  if (model_embeds && options.embedder) {
    throw bad_input("{} and {} both name an embedding model; leave out one", option::kModel, option::kEmbedder);
  }
  if (options.asks_model || model_embeds) return;
  if (options.examples && (model.name || !model.upstreams.empty())) {
    const Option unused = model.upstreams.empty() ? option::kModel : option::kUpstream;
    throw bad_input("{} alone asks no model; leave out {}, or add {}", option::kExamples, unused, option::kCascade);
  }
  if (options.embedder && !options.examples) {
    throw bad_input("{} goes with {} or {}; for zero-shot answers, name that model with {}", option::kEmbedder,
                    option::kCascade, option::kExamples, option::kModel);
  }
}

// Gives each item the error that embedding it met, or else its answer.
void record_answers(Journal& journal, const JobVectors& vectors, const Teaching& teaching, const CascadeWork& work,
                    const std::stop_token& stop) {
  const auto record_block = [&](const JobVectors::Block& block) {
    const std::vector<Teaching::Answer> answers = teaching.answer(block);
    const auto [first, last] = std::ranges::minmax(block.positions);
    std::vector<JobItem> items = journal.items(first, static_cast<std::size_t>(last - first + 1));
    std::vector<Journal::Entry> entries;
    entries.reserve(answers.size());
    for (std::size_t i = 0; i < answers.size(); ++i) {
      const auto remark = vectors.remarks().find(block.positions[i]);
      ItemResult result = remark == vectors.remarks().end() ? ItemResult() : remark->second;
      result.text = work.store(answers[i].label, answers[i].usage);
      entries.push_back({std::move(items.at(static_cast<std::size_t>(block.positions[i] - first))), std::move(result)});
    }
    journal.record(entries);
  };
  vectors.for_each_block(record_block, stop);
}

// The items that are among the examples. The same pixels give the same vector.
std::size_t count_copies(const JobVectors& vectors, std::span<const LabelledExamples::Embedded> examples,
                         const std::stop_token& stop) {
  if (examples.empty()) return 0;
  std::unordered_set<std::string> known;
  for (const LabelledExamples::Embedded& example : examples) known.insert(vector_as_result(example.vector));
  std::size_t copies = 0;
  const auto count = [&](const JobVectors::Block& block) {
    for (std::size_t i = 0; i < block.vectors.size(); ++i) copies += known.count(vector_as_result(block.vectors[i]));
  };
  vectors.for_each_block(count, stop);
  return copies;
}

void record_errors(Journal& journal, const JobVectors& vectors) {
  std::vector<Journal::Entry> entries;
  for (const auto& [position, remark] : vectors.remarks()) {
    if (remark.error) entries.push_back({journal.item_at(position).value(), remark});
  }
  journal.record(entries);
}

}  // namespace

QuestionLimit QuestionLimit::parse(std::string_view text) {
  const bool is_percent = text.ends_with('%');
  const double number = ascii::to_number<double>(text.substr(0, text.size() - (is_percent ? 1 : 0))).value_or(0);
  const bool fits = is_percent ? number <= 100 : number <= kMostQuestions && number == std::floor(number);
  if (number <= 0 || !fits) {
    throw bad_input("{} is {}; give a number of questions, such as 200, or a share of the items, such as 15%",
                    option::kAsk, in_quotes(text));
  }
  return {number, is_percent};
}

std::size_t QuestionLimit::of(std::size_t items) const {
  constexpr double kRoundingError = 1e-6;
  const double count = is_percent ? number * static_cast<double>(items) / 100 + kRoundingError : number;
  return std::max<std::size_t>(1, static_cast<std::size_t>(count));
}

Cascade::Cascade(CascadeOptions options, ModelOptions embedder, const std::stop_token& stop)
    : options_(std::move(options)), embedder_(std::move(embedder), stop) {}

std::unique_ptr<Cascade> Cascade::open(const CascadeOptions& options, const ModelOptions& model, Request& request,
                                       const std::stop_token& stop) {
  const bool model_embeds = is_embedding_model(model, stop);
  check_cascade_options(options, model, model_embeds);
  if (!model_embeds && !options.asks_model && !options.examples) return nullptr;
  if (request.schema) {
    throw bad_input("embeddings can only choose among answers; give {} in place of {}", option::kChoices,
                    option::kSchema);
  }

  const ModelOptions embedder = model_embeds ? model
                                             : ModelOptions{.name = options.embedder,
                                                            .precision = model.precision,
                                                            .threads = model.threads,
                                                            .media_memory = model.media_memory};
  std::unique_ptr<Cascade> cascade(new Cascade(options, embedder, stop));
  if (options.examples) {
    cascade->examples_.emplace(*options.examples, options.label_column, request.answer_choices, stop);
    request.answer_choices = cascade->examples_->choices();
  }
  return cascade;
}

std::vector<std::string> Cascade::notes() const { return examples_ ? examples_->notes() : std::vector<std::string>(); }

void Cascade::mark_plain_job(Journal& journal) {
  const Settings stored = journal.settings();
  if (!stored.empty() && !stored.contains(option::kEmbedder.flag)) journal.agree({{option::kEmbedder.flag, ""}});
}

Settings Cascade::settings(JobModel& model, const Settings& stored, ModelLookup lookup) {
  Settings settings = embedder_.settings(stored, lookup);
  if (asks_model()) settings.merge(model.settings(stored, lookup));
  const auto add = [&](Option name, const std::string& value) {
    if (!value.empty() || stored.contains(name.flag)) settings[name.flag] = value;
  };
  if (!asks_model()) add(option::kModel, "");
  add(option::kCascade, asks_model() ? "given" : "");
  add(option::kExamples, examples_ ? examples_->source().name() : "");
  return settings;
}

std::string Cascade::signature(const Journal& journal) const {
  const auto items = static_cast<std::size_t>(journal.counts().items);
  return fmt::format("{} items; cascade {}, ask {}, agreement {}; examples {}", items, asks_model(),
                     options_.ask ? options_.ask->of(items) : 0, options_.agreement.value_or(0),
                     examples_ ? examples_->digest() : "");
}

bool Cascade::is_finished(const Journal& journal) const {
  return journal.counts().pending() == 0 && journal.note(kFinishedNote) == signature(journal);
}

EmbedOptions Cascade::embed_options(std::filesystem::path out, const JobPlan& plan) {
  EmbedOptions options = embedder_.job_options(std::move(out));
  options.plan.retry_failed = plan.retry_failed;
  options.plan.run.on_progress = plan.run.on_progress;
  return options;
}

void Cascade::run(Journal& journal, const CascadeWork& work, const JobPlan& plan, const std::stop_token& stop) {
  std::vector<LabelledExamples::Embedded> examples;
  if (examples_) {
    examples_->source().check_output(plan.out);
    examples = examples_->embed(embed_options(plan.out / kCascadeFolder / "examples", plan), stop);
  }
  EmbedOptions embed = embed_options(plan.out, plan);
  embed.scan = work.scan;
  ensure_embeddings(work.source, embed, stop);

  const JobVectors vectors(plan.out, journal, work.scan ? JobVectors::Match::by_location : JobVectors::Match::by_id,
                           stop);
  record_errors(journal, vectors);
  if (vectors.positions().empty()) return journal.set_note(kFinishedNote, signature(journal));

  const std::vector<std::string>& choices = work.question.request.answer_choices;
  Teaching teaching(vectors, *kept_zero_shot_classifier(journal, vectors, choices, embed.embedder, stop), choices,
                    examples);
  const auto items = static_cast<std::size_t>(journal.counts().items);
  if (asks_model()) {
    const std::size_t unlimited = options_.agreement ? items : default_questions(items);
    const CascadeGoal goal{options_.ask ? options_.ask->of(items) : unlimited, options_.agreement};
    if (plan.on_note) {
      plan.on_note(fmt::format("{} embedded; the model gets at most {}", count_of(vectors.positions().size(), "item"),
                               count_of(std::min(goal.most_questions, items), "question")));
    }
    question_model({journal, vectors, work, plan, examples_ ? &examples_->source() : nullptr, examples}, goal,
                   options_.seed.value_or(0), teaching, stop);
  }
  CascadeSummary summary = teaching.summary();
  summary.items = items;
  summary.agreement = options_.agreement;
  summary.copies = count_copies(vectors, examples, stop);

  journal.set_note(kFinishedNote, "");
  store_cascade_summary(journal, std::nullopt);
  record_answers(journal, vectors, teaching, work, stop);
  if (journal.counts().pending() > 0) {
    throw failure("{}: changed while it was being listed; run the same command again", work.source.name());
  }
  store_cascade_summary(journal, summary);
  journal.set_note(kFinishedNote, signature(journal));
}

}  // namespace ommat
