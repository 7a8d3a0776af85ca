#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// What the names of a dataset's files and folders mean, and how items spell them.
namespace ommat {

// The path itself if it is UTF-8. Otherwise '%' and every byte beyond ASCII are percent-encoded, which can be undone.
std::string id_of_path(std::string_view path);

// A location as any program can use it from any working folder: an absolute path, or a URL without credentials.
std::string full_location(const std::string& location);

// For an absolute path that is not UTF-8, its file:// URL; anything else as it is.
std::string address_of_location(const std::string& location);

// "train", "Validation".
bool is_split_name(std::string_view name);
// Those, and "seg_train" or "val2017".
bool mentions_split(std::string_view name);
// Of a file that is numbered as shards are: "train-00003-of-00016.parquet", "000012.tar".
bool is_shard_name(std::string_view name);

// Of a path or URL: the last part, without a query.
std::string file_name_of(std::string_view location);

// Whether its name says that it is a picture, a PDF, a video or a DICOM file.
bool has_media_suffix(std::string_view location);
// ".pdf", ".tif" or ".tiff".
bool has_document_suffix(std::string_view location);
bool has_pdf_suffix(std::string_view location);
// Of a zip or a plain tar.
bool has_archive_suffix(std::string_view location);
// Of a compressed tar, or a 7z or rar archive.
bool has_solid_archive_suffix(std::string_view location);

// Metadata that operating systems and archivers leave behind, often with a picture's suffix.
bool is_system_file(std::string_view path);

// Without the spaces around each.
std::vector<std::string> split_at_commas(std::string_view text);

// An item with several files has all their locations in its own.
std::string join_locations(std::span<const std::string> locations);
std::vector<std::string> split_locations(std::string_view joined);

// For such an item: the one content version, or a digest of them.
std::string join_versions(std::span<const std::string> versions);
// And the one address, or a JSON array of them.
std::string join_addresses(std::span<const std::string> addresses);

}  // namespace ommat
