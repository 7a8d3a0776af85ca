#include "server/batches/upload.h"

#include "base/ascii.h"
#include "base/units.h"
#include "server/openai/field.h"

namespace ommat::batches {
namespace {

constexpr std::size_t kMaxPartHeaderBytes = 4 * kKiB;
constexpr std::size_t kMaxFormFields = 16;
constexpr std::size_t kMaxFormFieldBytes = 256;
constexpr std::uint64_t kMaxFormOverhead = 128 * kKiB;

HttpError bad_form(std::string_view why) {
  return {400, "invalid_form", fmt::format("the upload {}; send multipart/form-data with `file` and `purpose`", why)};
}

// A parameter of a header's value, such as `boundary` in "multipart/form-data; boundary=x".
std::optional<std::string> header_parameter(std::string_view value, std::string_view wanted) {
  for (std::size_t at = value.find(';'); at < value.size(); at = value.find(';', at)) {
    const std::size_t equals = value.find('=', at);
    if (equals == value.npos) break;
    const std::string name = ascii::lower(ascii::trim(value.substr(at + 1, equals - at - 1)));
    const bool is_quoted = value.substr(equals + 1).starts_with('"');
    const std::size_t start = equals + (is_quoted ? 2 : 1);
    at = std::min(value.find(is_quoted ? '"' : ';', start), value.size());
    if (name == wanted) return std::string(ascii::trim(value.substr(start, at - start)));
  }
  return std::nullopt;
}

std::string delimiter_of(const Incoming& head) {
  constexpr std::size_t kMaxBoundaryBytes = 200;
  const std::string_view type = head.header("content-type");
  if (!ascii::lower(type).starts_with("multipart/form-data")) throw bad_form("is no form");
  const std::string boundary = header_parameter(type, "boundary").value_or("");
  if (boundary.empty() || boundary.size() > kMaxBoundaryBytes) throw bad_form("has no usable boundary");
  return "\r\n--" + boundary;
}

}  // namespace

Upload::Upload(const Incoming& head, const std::filesystem::path& file, std::uint64_t max_file_bytes)
    : delimiter_(delimiter_of(head)), id_(file.filename()), max_file_bytes_(max_file_bytes), draft_(file) {}

void Upload::check_size(std::uint64_t bytes) const {
  if (bytes <= max_file_bytes_ + kMaxFormOverhead && file_bytes_ <= max_file_bytes_) return;
  throw HttpError(
      413, "request_too_large",
      fmt::format("the file is larger than {}; split it, or give its pictures as URLs", format_size(max_file_bytes_)));
}

void Upload::add(std::string_view piece) {
  if (stage_ != Stage::ended) pending_ += piece;
  while (stage_ != Stage::ended && (stage_ == Stage::content ? read_content() : read_headers())) {
  }
}

bool Upload::read_content() {
  const std::size_t found = pending_.find(delimiter_);
  // The last bytes may be the start of a delimiter.
  const std::size_t size =
      found == pending_.npos ? pending_.size() - std::min(pending_.size(), delimiter_.size() - 1) : found;
  keep(std::string_view(pending_).substr(0, size));
  pending_.erase(0, found == pending_.npos ? size : size + delimiter_.size());
  if (found != pending_.npos) stage_ = Stage::headers;
  return found != pending_.npos;
}

void Upload::keep(std::string_view content) {
  if (part_ == "file") {
    draft_.draft().write(as_bytes(content));
    file_bytes_ += content.size();
  } else if (!part_.empty()) {
    fields_[part_] += content;
    if (fields_[part_].size() > kMaxFormFieldBytes) {
      throw bad_form(fmt::format("has over {} bytes in {}", kMaxFormFieldBytes, openai::shown(part_)));
    }
  }
}

bool Upload::read_headers() {
  if (pending_.starts_with("--")) stage_ = Stage::ended;
  const std::size_t end = pending_.find("\r\n\r\n");
  if (stage_ == Stage::ended) return false;
  if (std::min(end, pending_.size()) > kMaxPartHeaderBytes) throw bad_form("has a part whose headers are too long");
  if (end == pending_.npos) return false;

  const std::string headers = pending_.substr(0, end);
  pending_.erase(0, end + 4);
  const std::size_t start = std::min(ascii::lower(headers).find("\ncontent-disposition:"), headers.size());
  const std::string disposition = headers.substr(start, headers.find('\r', start) - start);
  part_ = header_parameter(disposition, "name").value_or("");
  if (part_.empty()) throw bad_form("has a part without a name");
  if (part_ == "file" ? filename_.has_value() : !fields_.emplace(part_, "").second) {
    throw bad_form(fmt::format("has {} twice", openai::shown(part_)));
  }
  if (fields_.size() > kMaxFormFields) throw bad_form("has too many parts");
  if (part_ == "file") filename_ = header_parameter(disposition, "filename").value_or("upload");
  stage_ = Stage::content;
  return true;
}

void Upload::check_whole() const {
  if (stage_ != Stage::ended) throw bad_form("ends before its last boundary");
  if (!filename_) throw bad_form("has no part named `file`");
}

}  // namespace ommat::batches
