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
  explicit LineRefused(const HttpError& error)
      : Error(fault_of(error.status), error.message), answer(std::make_shared<const HttpError>(error)) {}

  std::shared_ptr<const HttpError> answer;

 private:
  static Fault fault_of(int status) {
    if (status == 503) return Fault::overloaded;
    return status >= 500 ? Fault::failure : Fault::bad_input;
  }
};

// Stands in for a client: all that the gateway ever sends it is a refusal.
class RefusalCatcher final : public Reply {
 public:
  void send_error(const HttpError& error) override { refusal.set_value(error); }

  void set_headers(const ReplyHeaders&) override {}
  void send(int, std::string, std::string) override {}
  void begin_stream() override {}
  void write(std::string) override {}
  void end_stream() override {}
  [[nodiscard]] std::stop_token client_gone() const override { return {}; }

  std::promise<std::optional<HttpError>> refusal;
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
  body.prepend_instructions();
  return {body.request, openai::response_writer(body, openai::new_response_id(), model)};
}

std::string written_answer(const LineRequest& line, const Answer& answer) {
  openai::Writer& writer = *line.writer;
  writer.begin({.max_tokens = line.request.max_tokens.value_or(0)});
  for (std::size_t i = 0; i < answer.choices.size(); ++i) {
    const Answer::Choice& choice = answer.choices[i];
    writer.add(Delta{.choice = i, .text = choice.text, .reasoning = choice.reasoning});
    for (const TokenScores& scores : choice.scores) writer.add(Delta{i, "", scores});
    for (const ToolCall& call : choice.tool_calls) writer.add(Called{i, call});
    writer.add(ChoiceEnded{i, choice.reason, choice.stop_string});
  }
  writer.add(answer.end);
  return writer.object();
}

std::string result_line(const JobItem& item, int status, const std::string& body) {
  return fmt::format(
      R"({{"id":"{}","custom_id":{},"response":{{"status_code":{},"request_id":"{}","body":{}}},"error":null}})",
      random_id("batch_req_"), to_text(item.id), status, random_id("req_"), body);
}

}  // namespace

Work batch_work(const Input& input, const std::string& model) {
  const auto read = [&input, model](const JobItem& item) {
    try {
      return read_line_request(input.endpoint(), input.body_of(item), model);
    } catch (const HttpError& error) {
      throw LineRefused(error);
    }
  };
  return {.ask = [read](const JobItem& item, const std::stop_token&) { return std::vector{read(item).request}; },
          .conclude =
              [read](const JobItem& item, const std::vector<Answer>& answers) {
                return result_line(item, 200, written_answer(read(item), answers.front()));
              },
          .conclude_failure =
              [](const JobItem& item, const Error& error) {
                const auto* refused = dynamic_cast<const LineRefused*>(&error);
                const HttpError answer = refused != nullptr ? *refused->answer : to_http_error(error);
                return result_line(item, answer.status, openai_error_body(answer));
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
      const std::optional<HttpError> refused = catcher->refusal.get_future().get();
      if (!refused) return;
      if (refused->status != 429 || !refused->retry_after) throw LineRefused(*refused);
      // Lines in flight give back what they do not use, so the wait may end sooner than it says.
      pause_for(std::min<Duration>(*refused->retry_after, kLongestLimitWait), stop);
    }
  };
}

}  // namespace ommat::batches
