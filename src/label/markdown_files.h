#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "label/labeller.h"

namespace ommat {

inline constexpr const char* kMarkdownFolder = "markdown/";

// Writes a .md file for each document whose pages are all finished. It holds one document's text at a time.
class MarkdownFiles {
 public:
  MarkdownFiles(const Journal& journal, const std::filesystem::path& out)
      : journal_(journal), folder_(out / kMarkdownFolder) {}

  // The finished items, in order. One that failed has no labels.
  void add(const JobItem& item, const std::vector<Label>& labels);

  // Returns how many files there are.
  std::size_t finish();

 private:
  struct OpenDocument {
    std::string id;
    std::string text;
    std::int64_t next_position = 0;
    bool is_whole = true;
    bool has_answer = false;
  };

  [[nodiscard]] bool is_page_of(std::int64_t position, const std::string& document) const;
  std::filesystem::path claim_file(const std::string& document);
  void close_document();

  const Journal& journal_;
  std::filesystem::path folder_;
  std::optional<OpenDocument> open_;
  std::set<std::string> claimed_;  // in lower case, for the file systems that ignore it
  std::size_t written_ = 0;
};

}  // namespace ommat
