#include "server/batches/batch_run.h"

#include <ctime>
#include <utility>

#include "base/completion_json.h"
#include "base/draft_file.h"
#include "base/json.h"
#include "server/batches/work.h"
#include "server/openai/writer.h"
#include "storage/store.h"

namespace ommat::batches {
namespace {

constexpr const char* kValidatedNote = "batch.validated";

// The output file, or the error file.
class ResultFile {
 public:
  explicit ResultFile(State& state) : draft_(state.path_of(id_)) {}

  void add(const std::string& line) {
    buffer_.append(line).push_back('\n');
    bytes_ += line.size() + 1;
    if (buffer_.size() >= kMiB) draft_.draft().write(as_bytes(std::exchange(buffer_, {})));
  }

  // Its object, or null if it has no line.
  Json publish(const Json& batch, std::string_view kind) const {
    if (bytes_ == 0) return nullptr;
    draft_.draft().write(as_bytes(buffer_));
    draft_.publish();
    const Json& expiry = batch.at("output_expires_after");
    return file_object(id_, bytes_, fmt::format("{}_{}.jsonl", batch.at("id").get<std::string>(), kind), "batch_output",
                       expiry.is_null() ? std::nullopt : std::optional(expiry.at("seconds").get<std::int64_t>()));
  }

 private:
  std::string id_ = random_id("file-");
  DraftFile draft_;
  std::string buffer_;
  std::uint64_t bytes_ = 0;
};

// `usage` is a chat completion's or a response's.
void add_usage(Usage& sum, const Json& usage) {
  const bool is_chat = usage.contains("prompt_tokens");
  const std::string input = is_chat ? "prompt_tokens" : "input_tokens";
  const std::string output = is_chat ? "completion_tokens" : "output_tokens";
  sum.prompt_tokens += usage.at(input).get<std::size_t>();
  sum.cached_tokens += usage.at(input + "_details").at("cached_tokens").get<std::size_t>();
  sum.completion_tokens += usage.at(output).get<std::size_t>();
  // An older release's lines have none.
  sum.reasoning_tokens += usage.value(output + "_details", Json::object()).value("reasoning_tokens", std::size_t{0});
}

Json counts_json(const JobCounts& counts) {
  return {{"total", counts.items}, {"completed", counts.answered}, {"failed", counts.failed}};
}

class BatchRun {
 public:
  BatchRun(State& state, const std::string& id)
      : state_(state), record_(state.find(id).value()), journal_(state.path_of(id), "batch") {}

  void run(Gateway& gateway, const ServerConfig& config, const std::stop_token& stop) {
    if (status() == "validating" || status() == "in_progress") {
      const Input input(open_source(state_.path_of(record_.object.at("input_file_id")).string()),
                        record_.object.at("endpoint"), config.http.max_body_bytes);
      if (!journal_.note(kValidatedNote) && !validate(input, stop)) return;
      advance("validating", "in_progress");
      const auto on_progress = [this](const JobProgress& progress) {
        const Json counts = counts_json(progress.counts);
        if (counts != record_.object.at("request_counts"))
          change([&](Json& batch) { batch["request_counts"] = counts; });
      };
      run_job(journal_, batch_work(input, gateway.model_name()), submit_for(record_.owner, gateway),
              {.window = config.batches.in_flight.value_or(RunOptions().window), .on_progress = on_progress}, stop);
      advance("in_progress", "finalizing");
    }
    finalize();
  }

 private:
  [[nodiscard]] std::string status() const { return record_.object.at("status"); }

  // A cancellation may have changed the stored batch at any time.
  void change(const std::function<void(Json&)>& edit) {
    state_.transact([&] {
      record_ = state_.find(record_.id()).value();
      edit(record_.object);
      state_.put(record_);
    });
  }

  void advance(const std::string& from, const std::string& to) {
    change([&](Json& batch) {
      if (batch.at("status") == from) set_status(batch, to);
      batch["request_counts"] = counts_json(journal_.counts());
    });
  }

  bool validate(const Input& input, const std::stop_token& stop) {
    Json errors;
    // No stored listing has an empty digest, so the file is read only once.
    journal_.list([&](const ItemVisitor& visit) { errors = input.scan(visit, stop); }, "");
    if (errors.empty()) {
      journal_.set_note(kValidatedNote, "yes");
      return true;
    }
    change([&](Json& batch) {
      set_status(batch, "failed");
      batch["errors"] = {{"object", "list"}, {"data", errors}};
    });
    return false;
  }

  void finalize() {
    ResultFile answers(state_);
    ResultFile errors(state_);
    Usage usage;
    journal_.for_each_result([&](const JobItem&, const ItemResult& result) {
      (result.error ? errors : answers).add(result.text);
      if (!result.error) add_usage(usage, from_text(result.text).at("response").at("body").at("usage"));
    });
    const Json output_file = answers.publish(record_.object, "output");
    const Json error_file = errors.publish(record_.object, "error");
    change([&](Json& batch) {
      for (const auto& [name, file] :
           {std::pair("output_file_id", &output_file), std::pair("error_file_id", &error_file)}) {
        if (file->is_null()) continue;
        state_.put({record_.owner, *file});
        batch[name] = file->at("id");
      }
      batch["request_counts"] = counts_json(journal_.counts());
      batch["usage"] = openai::response_usage(usage);
      set_status(batch, batch.at("status") == "cancelling" ? "cancelled" : "completed");
    });
  }

  State& state_;
  Record record_;
  Journal journal_;
};

}  // namespace

Json file_object(const std::string& id, std::uint64_t bytes, const std::string& filename, const std::string& purpose,
                 std::optional<std::int64_t> lifetime_seconds) {
  const std::int64_t now = std::time(nullptr);
  return {{"id", id},
          {"object", "file"},
          {"bytes", bytes},
          {"created_at", now},
          {"expires_at", lifetime_seconds ? Json(now + *lifetime_seconds) : Json()},
          {"filename", filename},
          {"purpose", purpose},
          {"status", "processed"}};
}

void set_status(Json& batch, const std::string& status) {
  batch["status"] = status;
  batch[status + "_at"] = std::time(nullptr);
}

void run_batch(State& state, const std::string& id, Gateway& gateway, const ServerConfig& config,
               const std::stop_token& stop) {
  BatchRun(state, id).run(gateway, config, stop);
  std::filesystem::remove(state.path_of(id));
}

}  // namespace ommat::batches
