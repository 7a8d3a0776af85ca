#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/fallback.h"
#include "sources/file_tree.h"
#include "sources/source.h"
#include "storage/store.h"

// The kinds of Source, among which open_source() chooses. While they list items, they pass over bad input with
// unless_bad_input(): the error comes again when the item's media are read, and then fails only that item.
namespace ommat {

// The folder's pictures, or else the Parquet files or archives in it.
std::unique_ptr<Source> open_folder_source(const SourceOptions& options, const SharedStore& store,
                                           const std::stop_token& stop);
std::unique_ptr<Source> open_archive_source(const SourceOptions& options, FileSet archives,
                                            const std::stop_token& stop);
std::unique_ptr<Source> open_file_source(SourceOptions options, SharedSource file);
std::unique_ptr<Source> open_video_frames_source(const SourceOptions& options, const SharedSource& file,
                                                 const std::stop_token& stop);
std::unique_ptr<Source> open_video_frames_source(SourceOptions options, SharedTree videos);
std::unique_ptr<Source> open_table_source(const SourceOptions& options, SharedSource file, const std::stop_token& stop);
std::unique_ptr<Source> open_dataset_source(const SourceOptions& options, SharedStore store);

struct ParquetShards {
  std::unique_ptr<Source> source;  // null if none of the files has a column of media
  std::vector<std::string> paths;  // of those that have
  bool stores_media = false;
  std::int64_t estimated_rows = 0;
};

ParquetShards open_parquet_shards(const SourceOptions& options, FileSet files, const std::stop_token& stop);

// Throws before more files are read than a request could hold.
void require_few_files(const JobItem& item, std::size_t count);

// A file's content version.
std::string file_version(std::uint64_t size, std::string_view version);
std::string file_version(const ByteSource& file);

}  // namespace ommat
