#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "backends/job_model.h"
#include "backends/open_embedder.h"
#include "cascade/examples.h"
#include "cascade/job_vectors.h"
#include "cascade/judge.h"
#include "journal/job.h"
#include "label/labeller.h"

namespace ommat {

inline constexpr const char* kCascadeFolder = "cascade";  // in the job's folder
inline constexpr double kLeastAgreement = 0.5;
inline constexpr double kMostAgreement = 0.999;

// "200" or "15%".
struct QuestionLimit {
  static QuestionLimit parse(std::string_view text);
  [[nodiscard]] std::size_t of(std::size_t items) const;

  double number = 0;
  bool is_percent = false;
};

// The user's options for labels from embeddings.
struct CascadeOptions {
  bool asks_model = false;  // --cascade
  std::optional<QuestionLimit> ask;
  std::optional<double> agreement;
  std::optional<std::string> examples;
  std::optional<std::string> label_column;  // of the examples
  std::optional<std::string> embedder;
  std::optional<std::uint64_t> seed;
};

// What `label` or `eval` brings to a run.
struct CascadeWork {
  const Source& source;
  ItemScan scan;           // for a job whose items are not those of `label`: the source's own item for each, in order
  JudgeQuestion question;  // its request has the choices
  std::function<std::string(const Label&, const Usage&)> store;  // an item's result
};

// Answers a job's choices from embeddings: zero-shot, as examples teach, or as the model teaches when asked about a
// few.
class Cascade {
 public:
  // Nothing for a job that asks the model about every item. Throws for options that do not go together. A `request`
  // without choices gets those of the examples, if there are any.
  static std::unique_ptr<Cascade> open(const CascadeOptions& options, const ModelOptions& model, Request& request,
                                       const std::stop_token& stop);

  [[nodiscard]] bool asks_model() const { return options_.asks_model; }
  [[nodiscard]] std::vector<std::string> notes() const;

  // A plain job's journal says nothing of an embedder, and Journal::agree compares only what both sides have. Call this
  // before it.
  static void mark_plain_job(Journal& journal);

  // What Journal::agree is to compare, with `model`'s settings if the model is asked. A job may gain examples or a
  // model and may not lose them, and its limits may change.
  [[nodiscard]] Settings settings(JobModel& model, const Settings& stored, ModelLookup lookup);

  // Whether the journal has the results of these very options.
  [[nodiscard]] bool is_finished(const Journal& journal) const;

  // Gives every item a result. If it throws, the vectors and the model's answers so far are kept in `plan.out`.
  void run(Journal& journal, const CascadeWork& work, const JobPlan& plan, const std::stop_token& stop);

 private:
  Cascade(CascadeOptions options, ModelOptions embedder, const std::stop_token& stop);

  [[nodiscard]] std::string signature(const Journal& journal) const;
  [[nodiscard]] EmbedOptions embed_options(std::filesystem::path out, const JobPlan& plan);

  CascadeOptions options_;
  JobEmbedder embedder_;
  std::optional<LabelledExamples> examples_;
};

}  // namespace ommat
