#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <variant>

#include "admission/manifest.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/json.h"

namespace ommat {
namespace {

constexpr std::array<std::string_view, 10> kManifestKeys = {"version",   "asset_id",        "media_type", "sha256",
                                                            "byte_size", "pages",           "width",      "height",
                                                            "frames",    "duration_seconds"};
constexpr std::size_t kMaxAssetIdLength = 128;
constexpr std::size_t kDigestLength = 64;

// `false` stands for whatever no field takes: a boolean, a negative integer.
using ManifestValue = std::variant<std::nullptr_t, bool, std::uint64_t, double, std::string>;

// A digit or a letter, and then any of those or of `marks`.
bool is_manifest_word(std::string_view text, std::string_view marks, bool allows_capitals) {
  const auto is_plain = [&](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (allows_capitals && c >= 'A' && c <= 'Z');
  };
  return !text.empty() && is_plain(text.front()) &&
         std::ranges::all_of(text, [&](char c) { return is_plain(c) || marks.find(c) != std::string_view::npos; });
}

bool is_planned_media_type(std::string_view type) {
  if (type.starts_with("image/") || type.starts_with("audio/")) {
    return is_manifest_word(type.substr(type.find('/') + 1), ".+-", /*allows_capitals=*/false);
  }
  return type == "video/mp4" || type == "application/pdf" || type == "application/dicom" ||
         type == "application/dicom+json";
}

// One manifest's fields, as they arrive.
class ManifestFields {
 public:
  explicit ManifestFields(std::size_t position) : position_(position) {}

  void take_key(std::string_view key) {
    current_ = index_of(key);
    if (current_ == kManifestKeys.size()) {
      throw bad_input(
          "manifest {}: has an unknown field; keep only version, asset_id, media_type, sha256, byte_size, pages, "
          "width, height, frames and duration_seconds",
          position_);
    }
    if (values_[current_]) throw bad_input("manifest {}: has {} twice; keep one", position_, kManifestKeys[current_]);
  }

  void take_value(ManifestValue value) { values_[current_] = std::move(value); }

  [[noreturn]] void refuse_nested() const {
    refuse(kManifestKeys[current_], "a single value, not a list or an object");
  }

  [[nodiscard]] AssetManifest checked() const {
    for (const std::string_view key : {"asset_id", "media_type", "sha256", "byte_size"}) {
      if (!values_[index_of(key)]) throw bad_input("manifest {}: has no {}; add it", position_, key);
    }
    if (values_[index_of("version")] && get<std::uint64_t>("version") != 1U) refuse("version", "1, the only one known");

    const std::string id = get<std::string>("asset_id").value_or("");
    if (id.size() > kMaxAssetIdLength || !is_manifest_word(id, "_.:-", /*allows_capitals=*/true)) {
      refuse("asset_id", "1 to 128 letters, digits and _.:- that start with a letter or digit, and so never a path");
    }
    const std::string type = get<std::string>("media_type").value_or("");
    if (!is_planned_media_type(type)) {
      refuse(
          "media_type",
          "image/*, audio/*, video/mp4, application/pdf, application/dicom or application/dicom+json, in lower case");
    }
    const std::string digest = get<std::string>("sha256").value_or("");
    if (digest.size() != kDigestLength || digest.find_first_not_of("0123456789abcdef") != std::string::npos) {
      refuse("sha256", "64 hexadecimal digits in lower case");
    }
    check_whole("byte_size", kMaxPlannedBytes);
    if (is_given("pages")) check_whole("pages", kMaxManifestCount);
    return {type, count("width"), count("height"), count("frames"), seconds("duration_seconds")};
  }

 private:
  static std::size_t index_of(std::string_view key) {
    return static_cast<std::size_t>(std::ranges::find(kManifestKeys, key) - kManifestKeys.begin());
  }

  template <typename Value>
  [[nodiscard]] std::optional<Value> get(std::string_view key) const {
    const std::optional<ManifestValue>& field = values_[index_of(key)];
    const Value* value = field ? std::get_if<Value>(&*field) : nullptr;
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }

  [[nodiscard]] bool is_given(std::string_view key) const {
    return values_[index_of(key)] && !get<std::nullptr_t>(key);
  }

  void check_whole(std::string_view key, std::uint64_t most) const {
    const std::uint64_t number = get<std::uint64_t>(key).value_or(0);
    if (number < 1 || number > most) {
      refuse(key, fmt::format("a whole number from 1 to {}, without quotes or a decimal point", most));
    }
  }

  [[nodiscard]] std::optional<std::int64_t> count(std::string_view key) const {
    if (!is_given(key)) return std::nullopt;
    check_whole(key, kMaxManifestCount);
    return static_cast<std::int64_t>(get<std::uint64_t>(key).value_or(0));
  }

  [[nodiscard]] std::optional<double> seconds(std::string_view key) const {
    if (!is_given(key)) return std::nullopt;
    const double number = get<double>(key).value_or(static_cast<double>(get<std::uint64_t>(key).value_or(0)));
    if (number <= 0 || number > static_cast<double>(kMaxManifestCount)) {
      refuse(key, fmt::format("a number above 0 and at most {}, without quotes", kMaxManifestCount));
    }
    return number;
  }

  [[noreturn]] void refuse(std::string_view key, std::string_view wanted) const {
    throw bad_input("manifest {}: {} must be {}", position_, key, wanted);
  }

  std::size_t position_;
  std::size_t current_ = 0;
  std::array<std::optional<ManifestValue>, kManifestKeys.size()> values_;
};

Error malformed_manifests(std::string_view json, std::size_t offset) {
  const auto line = 1 + std::ranges::count(json.substr(0, offset), '\n');
  return bad_input("the manifests are not valid JSON at line {}; give one array of objects, in UTF-8", line);
}

// Takes the parser's events, since a parsed value would hide a repeated key and the parser's errors quote the text.
class ManifestEvents {
 public:
  explicit ManifestEvents(std::string_view json) : json_(json) {}

  bool null() { return take(nullptr); }
  bool boolean(bool) { return take(false); }
  bool number_integer(std::int64_t) { return take(false); }
  bool number_unsigned(std::uint64_t number) { return take(number); }
  bool number_float(double number, const std::string&) { return take(number); }
  bool string(std::string& text) { return take(std::move(text)); }
  bool binary(const Json::binary_t&) { return take(false); }

  bool start_array(std::size_t) {
    if (in_array_) refuse_shape();
    in_array_ = true;
    return true;
  }

  bool start_object(std::size_t) {
    if (!in_array_ || fields_) refuse_shape();
    if (manifests.size() == kMaxPlannedAssets) {
      throw bad_input("there are more manifests than the limit of {}; plan them in parts", kMaxPlannedAssets);
    }
    fields_.emplace(manifests.size());
    return true;
  }

  bool key(const std::string& name) {
    fields().take_key(name);
    return true;
  }

  bool end_object() {
    manifests.push_back(fields().checked());
    fields_.reset();
    return true;
  }

  static bool end_array() { return true; }

  [[nodiscard]] bool parse_error(std::size_t bytes_read, const std::string&, const std::exception&) const {
    throw malformed_manifests(json_, std::max<std::size_t>(bytes_read, 1) - 1);
  }

  std::vector<AssetManifest> manifests;

 private:
  ManifestFields& fields() {
    if (!fields_) refuse_shape();
    return *fields_;
  }

  bool take(ManifestValue value) {
    fields().take_value(std::move(value));
    return true;
  }

  [[noreturn]] void refuse_shape() const {
    if (fields_) fields_->refuse_nested();
    if (in_array_) throw bad_input("manifest {}: is not a JSON object; write it between {{ and }}", manifests.size());
    throw bad_input("the manifests are not a JSON array; write them between [ and ], with commas between them");
  }

  std::string_view json_;
  bool in_array_ = false;
  std::optional<ManifestFields> fields_;
};

}  // namespace

std::vector<AssetManifest> parse_manifests(std::string_view json) {
  refuse_utf16(json, "the list of manifests");
  // The parser would take a zero byte for the end.
  if (const std::size_t zero = json.find('\0'); zero != std::string_view::npos) throw malformed_manifests(json, zero);
  ManifestEvents events(json);
  Json::sax_parse(json, &events);
  return std::move(events.manifests);
}

}  // namespace ommat
