#include "server/batches/work.h"

#include <future>

#include "base/completion_json.h"
#include "base/json.h"
#include "base/pause.h"
#include "server/openai/routing.h"
#include "server/openai/writer.h"

namespace ommat::batches {
namespace {

constexpr std::chrono::seconds kLongestLimitWait(5);

// Keeps the answer that the same request would have got over HTTP.
class LineRefused : public Error {
 public:
  LineRefused(int http_status, const Json& error)
      : Error(fault_of(http_status), error.at("error").at("message")),
        status(http_status),
        body(std::make_shared<const std::string>(to_text(error))) {}

  int status;
  std::shared_ptr<const std::string> body;

 private:
  static Fault fault_of(int status) {
    if (status == 503) return Fault::overloaded;
    return status >= 500 ? Fault::failure : Fault::bad_input;
  }
};

// Stands in for a client: all that the gateway ever sends it is a refusal.
class RefusalCatcher final : public Reply {
 public:
  void send(int status, std::string, std::string body) override {
    refusal.set_value(LineRefused(status, from_text(body)));
  }

  void set_headers(const ReplyHeaders& headers) override {
    for (const auto& [name, value] : headers) {
      if (name == "retry-after-ms") retry_after = std::chrono::milliseconds(std::stoll(value));
    }
  }

  void begin_stream() override {}
  void write(std::string) override {}
  void end_stream() override {}
  [[nodiscard]] std::stop_token client_gone() const override { return {}; }

  std::promise<std::optional<LineRefused>> refusal;
  std::optional<Duration> retry_after;
};

struct LineRequest {
  Request request;
  std::unique_ptr<openai::Writer> writer;
};

LineRequest read_line_request(const std::string& endpoint, const std::string& text, const std::string& model) {
  const auto cannot_be = [](const char* name) {
    return openai::invalid(name, "has no place in a batch; leave it out");
  };
  if (endpoint == "/v1/chat/completions") {
    openai::ChatBody body = openai::read_chat_body(text, model);
    if (body.stream) throw cannot_be("stream");
    body.request.lane = Lane::bulk;
    return {body.request, openai::chat_writer(body, model)};
  }
  openai::ResponseBody body = openai::read_response_body(text, model);
  if (body.stream) throw cannot_be("stream");
  if (body.background) throw cannot_be("background");
  if (body.previous_id) throw cannot_be("previous_response_id");
  body.request.lane = Lane::bulk;
  LineRequest line{body.request, openai::response_writer(body, openai::new_response_id(), model)};
  std::vector<Message>& messages = line.request.messages;
  if (!body.instructions.empty()) messages.insert(messages.begin(), {.role = "system", .parts = {body.instructions}});
  return line;
}

std::string written_answer(const LineRequest& line, const Answer& answer) {
  openai::Writer& writer = *line.writer;
  openai::EventLog log({});
  writer.begin({.max_tokens = line.request.max_tokens.value_or(0)}, log);
  for (std::size_t i = 0; i < answer.choices.size(); ++i) {
    const Answer::Choice& choice = answer.choices[i];
    writer.add(Delta{.choice = i, .text = choice.text, .reasoning = choice.reasoning}, log);
    for (const TokenScores& scores : choice.scores) writer.add(Delta{i, "", scores}, log);
    for (const ToolCall& call : choice.tool_calls) writer.add(Called{i, call}, log);
    writer.add(ChoiceEnded{i, choice.reason, choice.stop_string}, log);
  }
  writer.add(answer.end, log);
  return writer.object();
}

std::string result_line(const JobItem& item, int status, const std::string& body) {
  return fmt::format(
      R"({{"id":"{}","custom_id":{},"response":{{"status_code":{},"request_id":"{}","body":{}}},"error":null}})",
      random_id("batch_req_"), openai::json_string(item.id), status, random_id("req_"), body);
}

}  // namespace

Work batch_work(const Input& input, const std::string& model) {
  const auto read = [&input, model](const JobItem& item) {
    try {
      return read_line_request(input.endpoint(), input.body_of(item), model);
    } catch (const ApiError& error) {
      throw LineRefused(error.status, error.to_json());
    }
  };
  return {.ask = [read](const JobItem& item, const std::stop_token&) { return std::vector{read(item).request}; },
          .conclude =
              [read](const JobItem& item, const std::vector<Answer>& answers) {
                return result_line(item, 200, written_answer(read(item), answers.front()));
              },
          .conclude_failure =
              [](const JobItem& item, const Error& error) {
                if (const auto* refused = dynamic_cast<const LineRefused*>(&error)) {
                  return result_line(item, refused->status, *refused->body);
                }
                const ApiError api_error = to_api_error(error);
                return result_line(item, api_error.status, to_text(api_error.to_json()));
              },
          .are_items_independent = true};
}

Submit submit_for(const std::string& owner, Gateway& gateway) {
  return [owner, &gateway](const Request& request, const EventSink& sink, const std::stop_token& stop) {
    while (true) {
      const auto catcher = std::make_shared<RefusalCatcher>();
      gateway.submit({.caller = {owner, /*is_batch=*/true}, .reply = catcher}, request, stop,
                     [catcher, sink](const Admitted&) {
                       catcher->refusal.set_value(std::nullopt);
                       return sink;
                     });
      const std::optional<LineRefused> refused = catcher->refusal.get_future().get();
      if (!refused) return;
      if (refused->status != 429 || !catcher->retry_after) throw LineRefused(*refused);
      // Lines in flight give back what they do not use, so the wait may end sooner than it says.
      pause_for(std::min<Duration>(*catcher->retry_after, kLongestLimitWait), stop);
    }
  };
}

}  // namespace ommat::batches
