#include "upstream/endpoint.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/ascii.h"
#include "base/json.h"
#include "base/units.h"
#include "base/utf8.h"
#include "storage/url.h"

namespace ommat::upstream {
namespace {

constexpr std::size_t kMaxListBytes = 4 * kMiB;
constexpr std::size_t kMaxQuoteBytes = 1000;
constexpr auto kConnectTimeout = std::chrono::seconds(5);
constexpr auto kListTimeout = std::chrono::seconds(10);

// How OpenAI, ommat, vLLM, SGLang and llama-server say it, in a code, a type or a message.
constexpr std::array<std::string_view, 5> kContextErrorMarkers = {
    "context_length_exceeded", "context length", "context size", "exceed_context_size", "maximum model length"};

// Gemini wraps its error in a list.
const Json& error_in(const Json& body) {
  const Json& one = body.is_array() && !body.empty() ? body.front() : body;
  return one.contains("error") ? one.at("error") : one;
}

// Servers that are built on FastAPI give a list of faults in the place of a message.
std::string message_of(const Json& error) {
  if (error.is_string()) return error.get<std::string>();
  for (const char* key : {"message", "detail"}) {
    if (json_at(error, key).is_structured()) return to_text(error.at(key));
    if (std::string text = text_at(error, key); !text.empty()) return text;
  }
  return "";
}

// Whether the path ends as an API's base does: /v1, /api/v4, or Gemini's /v1beta/openai.
bool is_api_base(std::string_view url) {
  url.remove_prefix(std::min(url.find('/', url.find("://") + 3), url.size()));
  const auto is_version = [](std::string_view part) {
    return part.size() >= 2 && part[0] == 'v' && part[1] >= '0' && part[1] <= '9';
  };
  if (url.ends_with("/openai")) return std::ranges::any_of(ascii::split(url, '/'), is_version);
  return is_version(url.substr(url.rfind('/') + 1));
}

std::string base_of(const std::string& url) {
  if (!is_http_url(url) || url.find_first_of("?#") != std::string::npos) {
    throw bad_input("{}: an upstream is an http or https URL with no query, such as http://gpu-1:8000", shown_url(url));
  }
  const std::string base = url.substr(0, url.find_last_not_of('/') + 1);
  return is_api_base(base) ? base : base + "/v1";
}

}  // namespace

Endpoint::Endpoint(const std::string& url, const UpstreamOptions& options)
    : base_(base_of(url)),
      name_(shown_url(base_)),
      api_key_(options.api_key),
      extra_fields_(options.body.empty() ? Json::object() : parse_json(options.body, "the upstream's body")),
      on_note_(options.on_note) {}

HttpRequest Endpoint::request(HttpMethod method, std::string_view path) const {
  HttpRequest request{.method = method, .url = base_ + std::string(path), .connect_timeout = kConnectTimeout};
  request.should_follow = [](const HttpResponse&) { return false; };
  if (!api_key_.empty()) request.headers["authorization"] = "Bearer " + api_key_;
  return request;
}

std::vector<ListedModel> Endpoint::list_models(const std::stop_token& stop) const {
  std::string text;
  HttpRequest listing = request(HttpMethod::get, "/models");
  listing.stop = stop;
  listing.stall_timeout = kListTimeout;
  listing.on_body = [&](ByteView piece) {
    text += as_text(piece);
    if (text.size() > kMaxListBytes) {
      throw failure("{}: its list of models is over {}; check the address", name_, format_size(kMaxListBytes));
    }
  };
  if (const HttpResponse response = HttpClient().send(listing); !response.ok()) throw refusal(response);

  std::vector<ListedModel> models;
  const Json list = json_or_discarded(text);
  for (const Json& entry : json_at(list, "data")) {
    ListedModel model{.name = text_at(entry, "id"), .vendor = vendor_named(text_at(entry, "owned_by"))};
    const Json& length = json_at(entry, "max_model_len");
    if (length.is_number_unsigned() && length > 1) model.context_length = length.get<std::size_t>();
    if (!model.name.empty()) models.push_back(std::move(model));
  }
  if (models.empty()) throw failure("{}: lists no models; is it an OpenAI-compatible server?", name_);
  vendor_ = models.front().vendor;
  is_listed_ = true;
  return models;
}

Vendor Endpoint::vendor(const std::stop_token& stop) const {
  if (!is_listed_) std::ignore = list_models(stop);
  return vendor_;
}

void Endpoint::note(const std::string& clause) const {
  const std::scoped_lock lock(noting_);
  if (on_note_ && noted_.insert(clause).second) on_note_(fmt::format("{}: {}", name_, clause));
}

ErrorDetail Endpoint::error_detail(const HttpResponse& response) const {
  const Json body = json_or_discarded(response.error_body);
  return {.message = sanitize(message_of(error_in(body))), .param = text_at(error_in(body), "param")};
}

Error Endpoint::refusal(const HttpResponse& response) const {
  return refusal(response.status, json_or_discarded(response.error_body));
}

Error Endpoint::refusal(int status, const Json& body) const {
  const Json& error = error_in(body);
  std::string message = message_of(error);
  message = message.empty() ? "it gave no reason" : sanitize(message);
  const std::string kind = text_at(error, "code") + " " + text_at(error, "type");
  if (const Json& code = json_at(error, "code"); status == 0 && code.is_number_unsigned()) status = code.get<int>();
  if (status == 0 && kind.ends_with("invalid_request_error")) status = 400;

  if (status == 400 || status == 413 || status == 422) {
    const std::string all = ascii::lower(kind + " " + message);
    const bool is_context =
        std::ranges::any_of(kContextErrorMarkers, [&](auto sign) { return all.find(sign) != all.npos; });
    return {is_context ? Fault::context_exceeded : Fault::bad_input, "the upstream refused the request: " + message};
  }
  if (kind.find("insufficient_quota") != std::string::npos) {
    return failure("{}: the account has no credit left ({}); add some, or use another key", name_, message);
  }
  if (status == 429 || status == 503) {
    return {Fault::overloaded, fmt::format("{}: is busy ({}); try again later", name_, message)};
  }
  // Such a message may quote a part of the key.
  if (status == 401 || status == 403) {
    return failure("{}: {} (HTTP {}); check the upstream's API key", name_,
                   api_key_.empty() ? "wants a key" : "refused the key", status);
  }
  if (status / 100 == 3) return failure("{}: redirects (HTTP {}); give the address that it leads to", name_, status);
  if (status == 0) return failure("{}: failed while answering ({}); see its log", name_, message);
  return failure("{}: answered HTTP {} ({}); check the address and its log", name_, status, message);
}

std::string Endpoint::sanitize(std::string message) const {
  message.resize(std::min(message.size(), kMaxErrorBodyBytes));
  if (!api_key_.empty()) message = ascii::replace_all(message, api_key_, "[key]");
  std::ranges::replace_if(message, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return Utf8Stream().push(std::string_view(message).substr(0, kMaxQuoteBytes));
}

}  // namespace ommat::upstream
