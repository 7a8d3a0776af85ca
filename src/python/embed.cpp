#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "backends/open_embedder.h"
#include "base/notice.h"
#include "embeddings/job.h"
#include "python/job.h"
#include "python/media_input.h"
#include "terminal/embed_messages.h"
#include "terminal/terminal.h"

namespace ommat {
namespace {

class OpenEmbedder {
 public:
  explicit OpenEmbedder(const ModelOptions& model) {
    run_in_python([&](const std::stop_token& stop) { embedder_.reset(open_embedder_with_progress(model, stop)); });
  }

  [[nodiscard]] Embedder& embedder() const {
    if (Embedder* embedder = embedder_.get()) return *embedder;
    throw bad_input("this Embedder was opened before a fork, which its threads did not survive; open it in the worker");
  }

  // The vectors' bytes, row after row, and the notices.
  [[nodiscard]] nb::tuple embed(const std::vector<std::variant<std::string, GivenMedia>>& given) const {
    // Python's objects are copied while the GIL is held, and files are opened without it.
    std::vector<MediaInput> media;
    for (const auto& one : given) {
      if (const auto* file = std::get_if<GivenMedia>(&one)) media.push_back(input_of(*file));
    }
    std::vector<float> values;
    Notices notices;
    run_in_python([&](const std::stop_token& stop) {
      NoticeCollector collector;
      std::vector<Part> inputs;
      auto next = media.begin();
      for (const auto& one : given) {
        const auto* text = std::get_if<std::string>(&one);
        inputs.push_back(text != nullptr ? Part(*text) : next++->open({}, stop));
      }
      for (const Embedding& vector : embedder().embed(inputs, Lane::interactive, stop)) {
        values.insert(values.end(), vector.begin(), vector.end());
      }
      notices = collector.take();
    });
    return nb::make_tuple(nb::bytes(values.data(), values.size() * sizeof(float)),
                          std::vector<std::string>(notices.begin(), notices.end()));
  }

 private:
  ProcessOwned<Embedder> embedder_;
};

class PythonEmbedJob final : public PythonJob {
 public:
  PythonEmbedJob(const ModelOptions& model, const Asking& asking, const nb::kwargs& given) : PythonJob(given) {
    const auto open = [this](const ModelOptions& found) {
      return open_embedder_with_progress(found, stop_.get_token());
    };
    options_ = embedder_.emplace(model, open, stop_.get_token()).job_options(plan_.out, in_flight_);
    plan_.run.window = options_.plan.run.window;

    const SourceOptions source = source_options_of(asking, given);
    run_step([&](const std::stop_token& stop) { source_ = open_source(source, stop); });
    job_.emplace(*source_, options_);
    notes_ = source_->notes();
  }

 private:
  Job& job() override { return *job_; }
  void close_model() override { embedder_.reset(); }
  [[nodiscard]] Option model_role() const override { return option::kEmbedder; }

  [[nodiscard]] Messages messages(const JobOutcome& outcome) const override {
    return {embed_summary(outcome, out_), embed_warnings(*job_, outcome), job_->notices()};
  }

  std::optional<JobEmbedder> embedder_;
  EmbedOptions options_;
  std::unique_ptr<Source> source_;
  std::optional<EmbeddingJob> job_;
};

}  // namespace

void bind_embed(nb::module_& module) {
  module.attr("MAX_EMBEDDING_INPUTS") = kMaxEmbeddingInputs;
  nb::class_<OpenEmbedder>(module, "OpenEmbedder")
      .def(nb::init<const ModelOptions&>())
      .def("name", [](const OpenEmbedder& open) { return python_text(open.embedder().model_name()); })
      .def("dimension", [](const OpenEmbedder& open) { return open.embedder().dimension(); })
      .def("embed", &OpenEmbedder::embed);
  module.def("open_embed_job",
             [](const ModelOptions& model, const Asking& asking, const nb::dict& given) -> std::unique_ptr<PythonJob> {
               return std::make_unique<PythonEmbedJob>(model, asking, nb::borrow<nb::kwargs>(given));
             });
}

}  // namespace ommat
