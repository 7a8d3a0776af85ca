#include "server/batches/api.h"

#include <ctime>

#include "base/ascii.h"
#include "base/completion_json.h"
#include "server/batches/batch_run.h"
#include "server/batches/upload.h"
#include "server/log.h"
#include "server/openai/routing.h"
#include "server/openai/shared_fields.h"
#include "storage/store.h"

namespace ommat {
namespace batches {
namespace {

using openai::accepts;
using openai::invalid;
using openai::shown;
using openai::value_of;

constexpr int kUploadsAtOnce = 16;
constexpr std::int64_t kMaxFilesOfAKey = 10'000;
constexpr std::ptrdiff_t kMaxUnfinishedOfAKey = 100;
constexpr std::int64_t kLongestLifetime = 366 * 86'400;

// The id of an unfinished batch that reads the file, or nothing.
std::optional<std::string> reader_of(State& state, const std::string& file) {
  for (const Record& batch : state.unfinished_batches()) {
    if (batch.object.at("input_file_id") == file) return batch.id();
  }
  return std::nullopt;
}

// Returns the batch that still needs the file instead, if there is one.
std::optional<std::string> remove_stored_file(State& state, const std::string& id) {
  std::optional<std::string> reader;
  state.transact([&] {
    reader = reader_of(state, id);
    if (!reader) state.erase(id);
  });
  if (!reader) std::filesystem::remove(state.path_of(id));
  return reader;
}

std::int64_t number_in(const std::string& name, std::string_view text, std::int64_t most) {
  const std::optional<std::uint64_t> number = ascii::to_number(text);
  if (number && *number >= 1 && std::cmp_less_equal(*number, most)) return static_cast<std::int64_t>(*number);
  throw invalid(name, fmt::format("must be a whole number from 1 to {}, but is {}", most, shown(text)));
}

Json read_new_batch(std::string_view text, const std::string& model) {
  openai::Object body(openai::Field::parse_body(text));
  Json batch = {{"id", random_id("batch_")},
                {"object", "batch"},
                {"endpoint", body["endpoint"].one_of({"/v1/chat/completions", "/v1/responses"})},
                {"model", model},
                {"input_file_id", body["input_file_id"].text()},
                {"completion_window", body["completion_window"].one_of({"24h"}, "24h")},
                {"status", "validating"},
                {"created_at", std::time(nullptr)},
                {"request_counts", {{"total", 0}, {"completed", 0}, {"failed", 0}}}};
  for (const char* name :
       {"errors", "output_file_id", "error_file_id", "in_progress_at", "expires_at", "finalizing_at", "completed_at",
        "failed_at", "expired_at", "cancelling_at", "cancelled_at", "usage", "metadata", "output_expires_after"}) {
    batch[name] = nullptr;
  }
  batch["metadata"] = openai::read_metadata(body["metadata"]);
  if (const openai::Field given = body["output_expires_after"]) {
    openai::Object expiry(given);
    batch["output_expires_after"] = {{"anchor", expiry["anchor"].one_of({"created_at"}, "created_at")},
                                     {"seconds", expiry["seconds"].integer(1, kLongestLifetime)}};
    expiry.finish();
  }
  body.finish();
  return batch;
}

// One call, routed and answered.
class BatchCall {
 public:
  BatchCall(State& state, const BatchLimits& limits, const Exchange& exchange)
      : state_(state),
        limits_(limits),
        exchange_(exchange),
        incoming_(exchange.incoming),
        owner_(exchange.caller.name) {}

  void route(const std::string& model) const {
    const std::string_view path = incoming_.path;
    const bool is_get = incoming_.method == "GET";
    if (path == "/v1/files" && accepts(exchange_, {"GET", "POST"})) {
      return is_get ? list("file", kMaxFilesOfAKey, kMaxFilesOfAKey) : create_file();
    }
    if (path == "/v1/batches" && accepts(exchange_, {"GET", "POST"})) {
      return is_get ? list("batch", 20, 100) : create_batch(model);
    }
    const bool is_file = path.starts_with("/v1/files/");
    const std::string_view rest = path.substr(path.find('/', std::string_view("/v1/").size()) + 1);
    const std::string id(rest.substr(0, rest.find('/')));
    const std::string_view action = rest.substr(id.size());
    if (is_file && action.empty() && accepts(exchange_, {"GET", "DELETE"})) {
      return is_get ? send(find_owned("file", id).object) : delete_file(id);
    }
    if (is_file && action == "/content" && accepts(exchange_, {"GET"})) {
      return exchange_.reply->send_file("application/octet-stream",
                                        open_source(state_.path_of(find_owned("file", id).id()).string()));
    }
    if (!is_file && action.empty() && accepts(exchange_, {"GET"})) return send(find_owned("batch", id).object);
    if (!is_file && action == "/cancel" && accepts(exchange_, {"POST"})) return cancel_batch(id);
    throw HttpError(404, "unknown_url", fmt::format("{}: is no route of this server", shown(path)));
  }

 private:
  void send(const Json& object) const { exchange_.reply->send_json(to_text(object)); }

  [[nodiscard]] Record find_owned(const std::string& kind, const std::string& id, const std::string& param = {}) const {
    std::optional<Record> record = state_.find(id);
    if (record && record->owner == owner_ && record->object.at("object") == kind) return *std::move(record);
    throw HttpError(404, kind + "_not_found",
                    fmt::format("{} {}: is not stored for this key; check the id", kind, shown(id)), param);
  }

  void list(const std::string& kind, std::int64_t usual, std::int64_t most) const {
    const auto limit = value_of(incoming_.query, "limit");
    const auto wanted = static_cast<std::size_t>(limit ? number_in("limit", *limit, most) : usual);
    const std::string_view order = value_of(incoming_.query, "order").value_or("desc");
    if (order != "asc" && order != "desc") throw invalid("order", "must be asc or desc");
    const std::vector<Record> records =
        state_.list(owner_, {.kind = kind,
                             .after = std::string(value_of(incoming_.query, "after").value_or("")),
                             .purpose = std::string(value_of(incoming_.query, "purpose").value_or("")),
                             .most = wanted + 1,
                             .is_newest_first = order == "desc"});
    Json data = Json::array();
    for (std::size_t i = 0; i < std::min(wanted, records.size()); ++i) data.push_back(records[i].object);
    send({{"object", "list"},
          {"data", data},
          {"first_id", data.empty() ? Json() : data.front().at("id")},
          {"last_id", data.empty() ? Json() : data.back().at("id")},
          {"has_more", records.size() > wanted}});
  }

  void check_capacity(std::uint64_t more_bytes) const {
    const State::StorageUse used = state_.storage_use(owner_);
    if (used.files < kMaxFilesOfAKey && used.bytes + more_bytes <= limits_.max_stored_bytes) return;
    throw HttpError(400, "storage_full",
                    fmt::format("this key stores {} files of {}, and may store {} of {}; delete some", used.files,
                                format_size(used.bytes), kMaxFilesOfAKey, format_size(limits_.max_stored_bytes)));
  }

  void create_file() const {
    const auto& upload = dynamic_cast<const Upload&>(*incoming_.sink);
    upload.check_whole();
    const std::string purpose(value_of(upload.fields(), "purpose").value_or(""));
    const openai::Names purposes = {"batch", "user_data", "vision", "assistants", "evals", "fine-tune"};
    if (std::ranges::count(purposes, purpose) == 0) {
      throw invalid("purpose", fmt::format("is {}; give \"batch\"", shown(purpose)));
    }
    const auto seconds = value_of(upload.fields(), "expires_after[seconds]");
    const auto lifetime =
        seconds ? std::optional(number_in("expires_after", *seconds, kLongestLifetime)) : std::nullopt;
    const Record file{owner_, file_object(upload.id(), upload.file_bytes(), upload.filename(), purpose, lifetime)};
    upload.publish();
    try {
      state_.transact([&] {
        check_capacity(upload.file_bytes());
        state_.put(file);
      });
    } catch (const std::exception&) {
      std::filesystem::remove(state_.path_of(upload.id()));
      throw;
    }
    send(file.object);
  }

  void delete_file(const std::string& id) const {
    if (const std::optional<std::string> batch = remove_stored_file(state_, find_owned("file", id).id())) {
      HttpError error(409, "file_in_use",
                      fmt::format("file {}: is the input of {}; wait for that, or cancel it", id, *batch));
      error.can_never_pass = true;
      throw HttpError(error);
    }
    send({{"id", id}, {"object", "file"}, {"deleted", true}});
  }

  void create_batch(const std::string& model) const {
    const Record batch{owner_, read_new_batch(incoming_.body, model)};
    state_.transact([&] {
      if (find_owned("file", batch.object.at("input_file_id"), "input_file_id").object.at("purpose") != "batch") {
        throw invalid("input_file_id", "names a file of another purpose; upload it with the purpose \"batch\"");
      }
      if (std::ranges::count(state_.unfinished_batches(), owner_, &Record::owner) >= kMaxUnfinishedOfAKey) {
        throw HttpError(
            429, "too_many_batches",
            fmt::format("this key has {} unfinished batches; wait for one, or cancel it", kMaxUnfinishedOfAKey));
      }
      check_capacity(0);
      state_.put(batch);
    });
    send(batch.object);
  }

  void cancel_batch(const std::string& id) const {
    Record batch;
    state_.transact([&] {
      batch = find_owned("batch", id);
      const std::string status = batch.object.at("status");
      if (status == "cancelling" || status == "cancelled") return;
      if (is_finished(batch.object))
        throw HttpError(400, "batch_finished", fmt::format("{}: has already {}", id, status));
      set_status(batch.object, "cancelling");
      state_.put(batch);
    });
    send(batch.object);
  }

  State& state_;
  const BatchLimits& limits_;
  const Exchange& exchange_;
  const Incoming& incoming_;
  const std::string& owner_;
};

}  // namespace
}  // namespace batches

std::shared_ptr<BodySink> BatchApi::sink_for(const Incoming& head) {
  if (head.method != "POST" || head.path != "/v1/files") return nullptr;
  if (*uploads_ >= batches::kUploadsAtOnce) {
    throw unavailable("queue_full",
                      fmt::format("{} files are being uploaded; try again soon", batches::kUploadsAtOnce));
  }
  auto upload =
      std::make_unique<batches::Upload>(head, state_.path_of(random_id("file-")), config_.batches.max_file_bytes);
  ++*uploads_;
  return {upload.release(), [uploads = uploads_](const BodySink* ended) {
            delete ended;
            --*uploads;
          }};
}

bool BatchApi::handle(const Exchange& exchange) {
  const std::string& path = exchange.incoming.path;
  if (!openai::is_under(path, "/v1/files") && !openai::is_under(path, "/v1/batches")) return false;
  gateway_.count(exchange);
  batches::BatchCall(state_, config_.batches, exchange).route(gateway_.model_name());
  if (exchange.incoming.method == "POST") schedule_.update();
  return true;
}

void BatchApi::tick() {
  if (!state_.is_open()) return;
  try {
    schedule_.update();
    for (const std::string& id : state_.expired_files(std::time(nullptr))) batches::remove_stored_file(state_, id);
  } catch (const std::exception& thrown) {
    log_line(fmt::format("the state folder failed: {:?}", thrown.what()));
  }
}

}  // namespace ommat
