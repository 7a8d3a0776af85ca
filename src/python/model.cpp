#include "python/model.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/answer.h"
#include "base/completion_json.h"
#include "base/json.h"
#include "base/notice.h"
#include "hub/fingerprint.h"
#include "kernels/compute.h"
#include "markdown/converter.h"
#include "markdown/markdown.h"
#include "media/document/document.h"
#include "media/document/page_ranges.h"
#include "media/picture/picture.h"
#include "policy/sampler.h"
#include "python/binding.h"
#include "python/media_input.h"

namespace ommat {
namespace {

nb::dict answer_in_python(const Answer& answer, const std::vector<std::string>& notices) {
  const Answer::Choice& choice = answer.choices.front();
  const Finished& end = answer.end;
  nb::dict whole;
  whole["text"] = python_text(choice.text);
  whole["finish_reason"] = python_text(name_of(choice.reason));
  whole["usage"] = nb::make_tuple(end.usage.prompt_tokens, end.usage.cached_tokens, end.usage.media_tokens,
                                  end.usage.completion_tokens, end.usage.drafted_tokens, end.usage.accepted_tokens);
  whole["reasoning_content"] = python_text(choice.reasoning);
  whole["notices"] = notices;
  if (end.choice_scores) {
    whole["probabilities"] = end.choice_scores->probabilities;
    whole["choices_mass"] = end.choice_scores->mass;
  }
  return whole;
}

// An answer being generated. Dropping it cancels the request.
class PendingAnswer {
 public:
  PendingAnswer() = default;
  PendingAnswer(const PendingAnswer&) = delete;
  PendingAnswer& operator=(const PendingAnswer&) = delete;
  ~PendingAnswer() { cancel(); }

  void start(Ticket& ticket, std::size_t max_tokens, const Notices& notices) {
    notices_.assign(notices.begin(), notices.end());
    const auto sink = [shared = shared_](const Event& event) {
      const std::scoped_lock lock(shared->mutex);
      if (const auto* error = std::get_if<Error>(&event)) shared->error = *error;
      shared->ended = shared->error || shared->answer.add(event);
      shared->grown.notify_all();
    };
    ticket.start(max_tokens, sink, stop_.get_token());
  }

  void cancel() {
    if (generation_ == fork_generation()) stop_.request_stop();
  }

  // The text that has not been read yet, once there is any. Empty at the end.
  nb::str read() {
    std::string more;
    wait_in_python([&] {
      std::unique_lock lock(shared_->mutex);
      const auto has_more = [&] { return shared_->answer.choices.front().text.size() > read_; };
      if (!shared_->grown.wait_for(lock, kSignalInterval, [&] { return shared_->ended || has_more(); })) return false;
      if (!has_more() && shared_->error) throw Error(*shared_->error);
      more = shared_->answer.choices.front().text.substr(read_);
      read_ += more.size();
      return true;
    });
    return python_text(more);
  }

  // Once read() has reached the end.
  [[nodiscard]] nb::dict whole() const {
    const std::scoped_lock lock(shared_->mutex);
    return answer_in_python(shared_->answer, notices_);
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable grown;
    Answer answer;
    std::optional<Error> error;
    bool ended = false;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::stop_source stop_;
  std::vector<std::string> notices_;
  std::size_t read_ = 0;
  std::uint64_t generation_ = fork_generation();
};

// The same for pages that become Markdown. Later pages are submitted only as earlier ones are read.
class PendingMarkdown {
 public:
  PendingMarkdown(Request request, Backend& backend, const std::stop_token& stop) : backend_(backend) {
    pages_.reset(std::make_unique<MarkdownConverter>(std::move(request), stop));
    pages().submit(backend_, stop);
  }

  void cancel() const {
    if (MarkdownConverter* pages = pages_.get()) pages->cancel();
  }

  // The next page that has any text. Empty at the end.
  nb::str read() {
    std::string more;
    run_in_python([&](const std::stop_token& stop) {
      const std::scoped_lock lock(mutex_);
      while (more.empty()) {
        const std::optional<MarkdownConverter::Page> page = pages().next(backend_, stop);
        if (!page) return;
        for (const std::string& notice : page->notices) notices_.push_back(page->name + ": " + notice);
        more = page->text;
      }
    });
    return python_text(more);
  }

  [[nodiscard]] nb::dict whole() const { return answer_in_python(pages().whole(), notices_); }

 private:
  [[nodiscard]] MarkdownConverter& pages() const {
    if (MarkdownConverter* pages = pages_.get()) return *pages;
    throw bad_input("this answer was begun before a fork; ask again in the worker");
  }

  Backend& backend_;
  ProcessOwned<MarkdownConverter> pages_;
  std::mutex mutex_;
  std::vector<std::string> notices_;
};

// A role, and its text and media in their order.
using GivenTurn = std::tuple<std::string, std::vector<GivenPart>>;

// Calls `submit` without the GIL.
void with_request(const Asking& asking, const std::vector<GivenTurn>& turns,
                  const std::function<void(Request, NoticeCollector&, const std::stop_token&)>& submit) {
  std::vector<std::pair<std::string, std::vector<PartInput>>> inputs;
  inputs.reserve(turns.size());
  for (const auto& [role, parts] : turns) inputs.emplace_back(role, inputs_of(parts));

  run_in_python([&](const std::stop_token& stop) {
    NoticeCollector notices;
    Request request = asking.request;
    for (const auto& [role, parts] : inputs) request.messages.push_back({role, open_parts(parts, asking, stop)});
    choose_pages(request, asking.pages);
    submit(std::move(request), notices, stop);
  });
}

std::unique_ptr<PendingMarkdown> convert(const OpenModel& model, const Asking& asking,
                                         const std::vector<GivenTurn>& turns) {
  std::unique_ptr<PendingMarkdown> pages;
  with_request(asking, turns, [&](Request request, NoticeCollector&, const std::stop_token& stop) {
    pages = std::make_unique<PendingMarkdown>(std::move(request), model.backend(), stop);
  });
  return pages;
}

std::unique_ptr<PendingAnswer> ask(const OpenModel& model, const Asking& asking, const std::vector<GivenTurn>& turns) {
  auto answer = std::make_unique<PendingAnswer>();
  with_request(asking, turns, [&](Request request, NoticeCollector& notices, const std::stop_token& stop) {
    const std::unique_ptr<Ticket> ticket = model.backend().validate(std::move(request));
    ticket->load(stop);
    answer->start(*ticket, std::min(ticket->max_tokens(), asking.request.max_tokens.value_or(kDefaultMaxTokens)),
                  notices.take());
  });
  return answer;
}

// For an uncompressed file that Python has made of pixels that it holds already.
nb::tuple shown_pixels(const std::string& name, const nb::bytes& file) {
  const ByteView bytes = view_of(file);
  Image image;
  run_in_python([&](const std::stop_token&) { image = decode_picture(bytes, name); });
  return nb::make_tuple(nb::bytes(image.pixels.data(), image.pixels.size()),
                        nb::make_tuple(image.size.width, image.size.height));
}

void bind_model_options(nb::module_& module) {
  module.attr("MAX_THREADS") = kMaxThreads;
  module.def("parse_size", [](const std::string& text) { return parse_size(text); });
  module.attr("MAX_PIXELS_RANGE") = nb::make_tuple(kLeastMaxPixels, kMostMaxPixels);
  nb::class_<ModelOptions>(module, "ModelOptions").def("__init__", [](ModelOptions* self, const nb::kwargs& given) {
    ModelOptions model;
    take_location(given, "name", model.name);
    if (given.contains("precision")) model.precision = precision_named(nb::cast<std::string>(given["precision"]));
    if (is_given_as(given, "weights", "q4")) model.tuning.weights = WeightBits::four;
    take(given, "upstream", model.upstreams);
    if (given.contains("upstream_body")) {
      model.upstream_body = canonical_upstream_body(nb::cast<std::string>(given["upstream_body"]), "upstream_body");
    }
    take(given, "threads", model.threads);
    take(given, "media_memory", model.media_memory);
    take(given, "kv_memory", model.kv_memory);
    take(given, "max_pixels", model.tuning.max_pixels);
    if (given.contains("no_drafts")) model.drafts = !nb::cast<bool>(given["no_drafts"]);
    new (self) ModelOptions(std::move(model));
  });

  module.attr("MAX_TEMPERATURE") = kMaxTemperature;
  module.attr("REPETITION_PENALTY_RANGE") = nb::make_tuple(kMinRepetitionPenalty, kMaxRepetitionPenalty);
  module.attr("MAX_VIDEO_FRAMES") = kMaxVideoFrames;
  nb::class_<Asking>(module, "Asking").def("__init__", [](Asking* self, const nb::kwargs& given) {
    Asking asking;
    Request& request = asking.request;
    if (given.contains("system")) request.messages.push_back({"system", {nb::cast<std::string>(given["system"])}});
    if (given.contains("detail")) asking.detail = detail_named(nb::cast<std::string>(given["detail"])).value();
    take(given, "max_tokens", request.max_tokens);
    take(given, "thinking", request.thinking.enabled);
    take(given, "max_thinking_tokens", request.thinking.max_tokens);
    take(given, "temperature", request.sampling.temperature);
    take(given, "top_k", request.sampling.top_k);
    take(given, "top_p", request.sampling.top_p);
    take(given, "min_p", request.sampling.min_p);
    take(given, "repetition_penalty", request.sampling.repetition_penalty);
    take(given, "seed", request.sampling.seed);
    take(given, "stop", request.stop);
    take(given, "keep_special_tokens", request.keep_special_tokens);
    // Serialised as the command line does it, so that either may resume the other's job.
    if (given.contains("schema"))
      request.schema = to_text(parse_json(nb::cast<std::string>(given["schema"]), "schema"));
    take(given, "markdown", asking.markdown);
    take(given, "choices", request.answer_choices);
    if (given.contains("pages")) asking.pages = parse_page_ranges(nb::cast<std::string>(given["pages"]));
    take(given, "fps", asking.frames.fps);
    take(given, "max_frames", asking.frames.max_frames);
    take(given, "start", asking.frames.start);
    take(given, "end", asking.frames.end);
    new (self) Asking(std::move(asking));
  });
}

}  // namespace

OpenModel::OpenModel(const ModelOptions& model, const std::string& api_key) : options_(model) {
  options_.api_key = api_key;
  run_in_python([&](const std::stop_token& stop) {
    backend_.reset(open_backend(options_, {}, stop));
    if (!model.upstreams.empty()) return;
    options_.folder = std::filesystem::absolute(resolve_model(backend().model_name(), {.stop = stop}));
    files_version_ = model_files_version(*options_.folder);
  });
}

const ModelOptions& OpenModel::options_for_job() const {
  const std::optional<std::string> now = options_.folder ? model_files_version(*options_.folder) : std::nullopt;
  if (now && now != files_version_) {
    throw bad_input("{}: its files have changed since this Model was opened; open it again", backend().model_name());
  }
  return options_;
}

Backend& OpenModel::backend() const {
  if (Backend* backend = backend_.get()) return *backend;
  throw bad_input("this Model was opened before a fork, which its threads did not survive; open it in the worker");
}

void bind_model(nb::module_& module) {
  bind_model_options(module);
  module.def("shown_pixels", shown_pixels);
  nb::class_<PendingAnswer>(module, "PendingAnswer")
      .def("read", &PendingAnswer::read)
      .def("whole", &PendingAnswer::whole)
      .def("cancel", &PendingAnswer::cancel);
  nb::class_<PendingMarkdown>(module, "PendingMarkdown")
      .def("read", &PendingMarkdown::read)
      .def("whole", &PendingMarkdown::whole)
      .def("cancel", &PendingMarkdown::cancel);
  module.def("doctags_to_markdown", [](const std::string& page) { return python_text(doctags_to_markdown(page)); });
  nb::class_<OpenModel>(module, "OpenModel")
      .def(nb::init<const ModelOptions&, const std::string&>())
      .def("name", [](const OpenModel& model) { return python_text(model.backend().model_name()); })
      .def("convert", convert, nb::keep_alive<0, 1>())
      .def("ask", ask, nb::keep_alive<0, 1>());
}

}  // namespace ommat
