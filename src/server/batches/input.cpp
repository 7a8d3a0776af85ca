#include "server/batches/input.h"

#include <unordered_set>

#include "base/ascii.h"
#include "base/byte_reading.h"
#include "base/encoding.h"
#include "base/hash.h"
#include "base/units.h"
#include "server/openai/routing.h"

namespace ommat::batches {
namespace {

constexpr std::size_t kMaxInputErrors = 100;
constexpr std::size_t kMaxCustomIdBytes = 512;

Json input_error(const HttpError& error, Json line) {
  return {{"code", error.code},
          {"line", std::move(line)},
          {"message", error.message},
          {"param", error.param.empty() ? Json() : Json(error.param)}};
}

}  // namespace

std::string Input::custom_id_of(std::string_view line) const {
  if (line.size() > max_line_bytes_) {
    throw HttpError(400, "line_too_large",
                    fmt::format("the line is larger than {}; send smaller pictures", format_size(max_line_bytes_)));
  }
  try {
    refuse_utf16(line, "the file");
    openai::Object request(openai::Field::parse_body(line));
    const openai::Field id = request["custom_id"];
    if (id.text(kMaxCustomIdBytes).empty()) throw id.invalid("is empty; give each line a name of its own");
    if (const openai::Field method = request["method"]; ascii::lower(method.text_or("POST")) != "post") {
      throw method.invalid("must be POST");
    }
    if (request["url"].text_or(endpoint_) != endpoint_) {
      throw HttpError(400, "mismatched_endpoint", fmt::format("url: must be the batch's endpoint, {}", endpoint_),
                      "url");
    }
    std::ignore = request["body"].object_json();
    return id.text();
  } catch (const Error& error) {
    throw HttpError(400, "invalid_json_line",
                    fmt::format("{}; write one whole JSON object on each line", error.what()));
  }
}

Json Input::scan(const ItemVisitor& visit, const std::stop_token& stop) const {
  Json errors = Json::array();
  std::unordered_set<Fingerprint, FingerprintHash> seen;
  std::int64_t number = 0;
  for_each_line(*file_, max_line_bytes_, stop, [&](std::string_view line, std::uint64_t offset) {
    ++number;
    if (ascii::trim(without_bom(line)).empty()) return true;
    try {
      std::string id = custom_id_of(line);
      if (!seen.insert(Hasher().add_field(id).fingerprint()).second) {
        throw HttpError(400, "duplicate_custom_id",
                        fmt::format("custom_id: {} is an earlier line's too; give each its own", openai::shown(id)),
                        "custom_id");
      }
      if (seen.size() > kMaxBatchRequests) {
        throw HttpError(400, "too_many_tasks",
                        fmt::format("a batch holds at most {} requests; split the file", kMaxBatchRequests));
      }
      visit({.id = std::move(id), .location = fmt::format("{} {}", offset, line.size())});
    } catch (const HttpError& error) {
      errors.push_back(input_error(error, number));
    }
    return errors.size() < kMaxInputErrors && seen.size() <= kMaxBatchRequests;
  });
  if (seen.empty() && errors.empty()) {
    errors.push_back(input_error({400, "empty_file", "the file holds no request; write one on each line"}, nullptr));
  }
  return errors;
}

std::string Input::body_of(const JobItem& item) const {
  const std::vector<std::string_view> range = ascii::split(item.location, ' ');
  const Bytes line = file_->read({ascii::to_number(range.at(0)).value(), ascii::to_number(range.at(1)).value()});
  return openai::Object(openai::Field::parse_body(as_text(line)))["body"].object_json();
}

}  // namespace ommat::batches
