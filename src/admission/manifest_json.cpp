#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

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

Error wrong_field(std::size_t position, std::string_view key, std::string_view wanted) {
  return bad_input("manifest {}: {} must be {}", position, key, wanted);
}

AssetManifest checked_manifest(const Json& fields, std::size_t position) {
  const auto whole = [&](const char* key, std::uint64_t most) {
    const Json& field = json_at(fields, key);
    const std::uint64_t number = field.is_number_unsigned() ? field.get<std::uint64_t>() : 0;
    if (number >= 1 && number <= most) return static_cast<std::int64_t>(number);
    throw wrong_field(position, key,
                      fmt::format("a whole number from 1 to {}, without quotes or a decimal point", most));
  };
  const auto count = [&](const char* key) {
    return json_at(fields, key).is_null() ? std::nullopt : std::optional(whole(key, kMaxManifestCount));
  };
  const auto seconds = [&](const char* key) -> std::optional<double> {
    const Json& field = json_at(fields, key);
    if (field.is_null()) return std::nullopt;
    const double number = field.is_number() ? field.get<double>() : 0;
    if (number > 0 && number <= static_cast<double>(kMaxManifestCount)) return number;
    throw wrong_field(position, key, fmt::format("a number above 0 and at most {}, without quotes", kMaxManifestCount));
  };

  for (const char* key : {"asset_id", "media_type", "sha256", "byte_size"}) {
    if (!fields.contains(key)) throw bad_input("manifest {}: has no {}; add it", position, key);
  }
  if (fields.contains("version") && !(fields["version"].is_number_unsigned() && fields["version"] == 1)) {
    throw wrong_field(position, "version", "1, the only one known");
  }
  const std::string id = text_at(fields, "asset_id");
  if (id.size() > kMaxAssetIdLength || !is_manifest_word(id, "_.:-", /*allows_capitals=*/true)) {
    throw wrong_field(position, "asset_id",
                      "1 to 128 letters, digits and _.:- that start with a letter or digit, and so never a path");
  }
  const std::string type = text_at(fields, "media_type");
  if (!is_planned_media_type(type)) {
    throw wrong_field(
        position, "media_type",
        "image/*, audio/*, video/mp4, application/pdf, application/dicom or application/dicom+json, in lower case");
  }
  const std::string digest = text_at(fields, "sha256");
  if (digest.size() != kDigestLength || digest.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw wrong_field(position, "sha256", "64 hexadecimal digits in lower case");
  }
  whole("byte_size", kMaxPlannedBytes);
  count("pages");
  return {type, count("width"), count("height"), count("frames"), seconds("duration_seconds")};
}

Error malformed_manifests(std::string_view json, std::size_t offset) {
  const auto line = 1 + std::ranges::count(json.substr(0, offset), '\n');
  return bad_input("the manifests are not valid JSON at line {}; give one array of objects, in UTF-8", line);
}

// Takes the parser's events, since a parsed value would hide a repeated key and the parser's errors quote the text.
class ManifestEvents {
 public:
  explicit ManifestEvents(std::string_view json) : json_(json) {}

  bool null() { return take(nullptr); }
  bool boolean(bool value) { return take(value); }
  bool number_integer(std::int64_t number) { return take(number); }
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
    if (!in_array_ || fields_.is_object()) refuse_shape();
    if (manifests.size() == kMaxPlannedAssets) {
      throw bad_input("there are more manifests than the limit of {}; plan them in parts", kMaxPlannedAssets);
    }
    fields_ = Json::object();
    return true;
  }

  bool key(const std::string& name) {
    if (std::ranges::count(kManifestKeys, name) == 0) {
      throw bad_input(
          "manifest {}: has an unknown field; keep only version, asset_id, media_type, sha256, byte_size, pages, "
          "width, height, frames and duration_seconds",
          manifests.size());
    }
    if (fields_.contains(name)) throw bad_input("manifest {}: has {} twice; keep one", manifests.size(), name);
    key_ = name;
    return true;
  }

  bool end_object() {
    manifests.push_back(checked_manifest(std::exchange(fields_, nullptr), manifests.size()));
    return true;
  }

  static bool end_array() { return true; }

  [[nodiscard]] bool parse_error(std::size_t bytes_read, const std::string&, const std::exception&) const {
    throw malformed_manifests(json_, std::max<std::size_t>(bytes_read, 1) - 1);
  }

  std::vector<AssetManifest> manifests;

 private:
  bool take(Json value) {
    if (!fields_.is_object()) refuse_shape();
    fields_[key_] = std::move(value);
    return true;
  }

  [[noreturn]] void refuse_shape() const {
    if (fields_.is_object()) throw wrong_field(manifests.size(), key_, "a single value, not a list or an object");
    if (in_array_) throw bad_input("manifest {}: is not a JSON object; write it between {{ and }}", manifests.size());
    throw bad_input("the manifests are not a JSON array; write them between [ and ], with commas between them");
  }

  std::string_view json_;
  bool in_array_ = false;
  Json fields_;  // of the manifest that is being read, or null between two
  std::string key_;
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
