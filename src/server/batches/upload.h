#pragma once

#include <optional>
#include <string>

#include "base/draft_file.h"
#include "server/http/exchange.h"

namespace ommat::batches {

// A multipart/form-data body, whose part named "file" goes to disk as it comes.
class Upload final : public BodySink {
 public:
  Upload(const Incoming& head, const std::filesystem::path& file, std::uint64_t max_file_bytes);

  void check_size(std::uint64_t bytes) const override;
  void add(std::string_view piece) override;

  // Throws unless the form is whole and has a file. Without publish(), the file goes when this does.
  void check_whole() const;
  void publish() const { draft_.publish(); }

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const std::string& filename() const { return *filename_; }
  [[nodiscard]] std::uint64_t file_bytes() const { return file_bytes_; }
  [[nodiscard]] const Incoming::Fields& fields() const { return fields_; }

 private:
  enum class Stage { content, headers, ended };

  bool read_content();
  bool read_headers();
  void keep(std::string_view content);

  std::string delimiter_;
  std::string id_;
  std::uint64_t max_file_bytes_;
  DraftFile draft_;
  Stage stage_ = Stage::content;
  std::string pending_ = "\r\n";  // so that the first delimiter is like the others
  std::string part_;              // its name; empty in the preamble
  std::optional<std::string> filename_;
  std::uint64_t file_bytes_ = 0;
  Incoming::Fields fields_;
};

}  // namespace ommat::batches
