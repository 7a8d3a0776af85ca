#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/option.h"
#include "lerobot/selection.h"

namespace ommat {

enum class ExportFormat { folders, parquet, lerobot };

struct ExportOptions {
  std::string source;  // a job's folder, or a LeRobot dataset's path or URL
  std::filesystem::path to;
  ExportFormat format = ExportFormat::folders;
  std::vector<std::string> only;  // answers; with none, all
  std::optional<double> min_probability;
  bool drops_duplicates = false;
  Selection selection;
  std::function<void(std::int64_t done, std::int64_t total)> on_progress;
};

}  // namespace ommat
