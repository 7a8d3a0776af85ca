#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/open_embedder.h"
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
  ModelOptions embedder;  // for duplicates; without a name, that of the job's embeddings or the default
  // On any thread, one call at a time.
  std::function<void(std::string_view stage, std::int64_t done, std::int64_t total)> on_progress = [](auto...) {};
};

}  // namespace ommat
