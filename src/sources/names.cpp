#include "sources/names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/ascii.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/utf8.h"
#include "storage/store.h"
#include "storage/url.h"
#include "tables/table.h"

namespace ommat {
namespace {

constexpr auto kSplitNames = std::to_array<std::string_view>(
    {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval", "evaluation", "trainval"});

// The tables module leaves these out, since a header such as "scan.dicom" must not be taken for a file's name.
constexpr std::array kRareMediaSuffixes = {".jpe", ".jfif", ".heif", ".dicom", ".jxl",  ".pbm", ".pgm",  ".ppm",
                                           ".pnm", ".pam",  ".pfm",  ".m4v",   ".m2ts", ".mpg", ".mpeg", ".vob",
                                           ".wmv", ".flv",  ".3gp",  ".mxf",   ".ogv",  ".pdf"};

// The longest runs of `characters`.
std::vector<std::string_view> runs_of(std::string_view text, std::string_view characters) {
  std::vector<std::string_view> runs;
  for (std::size_t start = 0; (start = text.find_first_of(characters, start)) != std::string_view::npos;) {
    runs.push_back(text.substr(start, text.find_first_not_of(characters, start) - start));
    start += runs.back().size();
  }
  return runs;
}

// A separator at the end starts no further part, and an empty text has none.
std::vector<std::string> split_terminated(std::string_view text, char separator) {
  std::vector<std::string_view> parts = ascii::split(text, separator);
  if (parts.back().empty()) parts.pop_back();
  return {parts.begin(), parts.end()};
}

bool name_ends_with_any(std::string_view location, std::initializer_list<std::string_view> suffixes) {
  const std::string name = ascii::lower(file_name_of(location));
  return std::ranges::any_of(suffixes, [&name](std::string_view suffix) { return name.ends_with(suffix); });
}

}  // namespace

std::string id_of_path(std::string_view path) {
  if (is_utf8(path)) return std::string(path);
  std::string id;
  for (const std::uint8_t byte : as_bytes(path)) {
    id += byte >= 0x80 || byte == '%' ? fmt::format("%{:02X}", byte) : std::string(1, static_cast<char>(byte));
  }
  return id;
}

std::string full_location(const std::string& location) {
  if (is_remote(location)) {
    const std::string shown = shown_location(location);
    return shown.substr(0, shown.find_last_not_of('/') + 1);
  }
  constexpr std::string_view kScheme = "file://";
  const std::string path = location.starts_with(kScheme) ? percent_decode(location.substr(kScheme.size())) : location;
  const std::filesystem::path full = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  return (full.has_filename() ? full : full.parent_path()).string();
}

std::string address_of_location(const std::string& location) {
  return location.starts_with('/') && !is_utf8(location) ? "file://" + percent_encode_path(location) : location;
}

bool is_split_name(std::string_view name) { return std::ranges::count(kSplitNames, ascii::lower(name)) > 0; }

bool mentions_split(std::string_view name) {
  const std::string text = ascii::lower(name);
  return std::ranges::any_of(runs_of(text, "abcdefghijklmnopqrstuvwxyz"), is_split_name);
}

bool is_shard_name(std::string_view name) {
  const auto is_padded = [](std::string_view digits) { return digits.size() >= 3 && digits.starts_with('0'); };
  return std::ranges::any_of(runs_of(name, "0123456789"), is_padded);
}

std::string file_name_of(std::string_view location) {
  const bool is_url = is_http_url(location);
  if (is_url) location = location.substr(0, location.find_first_of("?#"));
  location.remove_prefix(location.rfind('/') + 1);
  return is_url ? percent_decode(location) : std::string(location);
}

bool has_media_suffix(std::string_view location) {
  const std::string name = ascii::lower(file_name_of(location));
  return has_common_media_suffix(name) ||
         std::ranges::any_of(kRareMediaSuffixes, [&name](const char* suffix) { return name.ends_with(suffix); });
}

bool has_document_suffix(std::string_view location) { return name_ends_with_any(location, {".pdf", ".tif", ".tiff"}); }

bool has_pdf_suffix(std::string_view location) { return name_ends_with_any(location, {".pdf"}); }

bool has_archive_suffix(std::string_view location) { return name_ends_with_any(location, {".zip", ".tar"}); }

bool has_solid_archive_suffix(std::string_view location) {
  return name_ends_with_any(location, {".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".7z", ".rar"});
}

bool is_system_file(std::string_view path) {
  const std::string marked = "/" + ascii::lower(path);
  const auto has = [&marked](std::string_view text) { return marked.find(text) != marked.npos; };
  return has("/.") || has("/__macosx/") || has("/@eadir/") || marked.ends_with("/dicomdir");
}

std::vector<std::string> split_at_commas(std::string_view text) {
  std::vector<std::string> parts = split_terminated(text, ',');
  for (std::string& part : parts) part = std::string(ascii::trim(part));
  return parts;
}

std::string join_locations(std::span<const std::string> locations) {
  return fmt::to_string(fmt::join(locations, std::string_view("\0", 1)));
}

std::vector<std::string> split_locations(std::string_view joined) { return split_terminated(joined, '\0'); }

std::string join_versions(std::span<const std::string> versions) {
  if (versions.size() < 2) return versions.empty() ? "" : versions.front();
  Hasher all;
  for (const std::string& version : versions) all.add_field(version);
  return all.hex();
}

std::string join_addresses(std::span<const std::string> addresses) {
  return addresses.size() == 1 ? addresses.front() : to_text(Json(std::vector(addresses.begin(), addresses.end())));
}

}  // namespace ommat
