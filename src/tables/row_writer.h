#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/descriptor.h"

namespace ommat {

struct OutputColumn {
  enum class Type { text, json, integer, real, boolean, reals };

  std::string name;
  Type type = Type::text;
  std::vector<std::string> members;  // the names of `reals`
};

// Null, or what its column's type says.
using OutputCell = std::variant<std::monostate, std::string, std::int64_t, double, bool, std::vector<double>>;
using OutputRow = std::vector<OutputCell>;

// Writes a table in flat memory. The file is replaced whole by finish(), and not at all without.
class RowWriter {
 public:
  virtual ~RowWriter() = default;

  virtual void add(const OutputRow& row) = 0;
  virtual void finish() = 0;
};

// `unfinished` counts the items that have no row yet, and goes into the file's metadata.
std::unique_ptr<RowWriter> open_parquet_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns,
                                               std::int64_t unfinished);
std::unique_ptr<RowWriter> open_csv_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns);
std::unique_ptr<RowWriter> open_json_lines_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns);

// A file that is written under another name, which is always the same so that crashes leave no pile of them.
class DraftFile {
 public:
  explicit DraftFile(std::filesystem::path file);
  ~DraftFile();

  void write(ByteView bytes) const { draft_.write(bytes); }
  void publish() const;

 private:
  std::filesystem::path file_;
  std::filesystem::path draft_path_;
  Descriptor draft_;
};

}  // namespace ommat
