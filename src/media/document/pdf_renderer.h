#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/error.h"
#include "base/time.h"
#include "media/document/child_process.h"
#include "media/document/document.h"
#include "media/document/renderer/protocol.h"

namespace ommat {

// In points, after the page's rotation.
struct PageExtent {
  double width = 0;
  double height = 0;
};

class RendererDied : public Error {
 public:
  explicit RendererDied(const std::string& message) : Error(Fault::bad_input, message) {}
};

// One run of ommat-pdf, with one document open in it. That process can open no file, so it asks this one for the
// document's bytes. A hostile document may have taken it over, so nothing that it says is trusted.
class PdfRenderer {
 public:
  // Throws Fault::bad_input if the file is locked or damaged. The document must outlive this.
  PdfRenderer(const Document& document, const Deadline& deadline);

  [[nodiscard]] std::size_t pages() const { return pages_; }
  [[nodiscard]] bool has_repaired() const { return has_repaired_; }

  [[nodiscard]] PageExtent measure(std::size_t page, const Deadline& deadline);
  [[nodiscard]] DrawnPage draw(std::size_t page, Size size, const Deadline& deadline);

  // Whether a new one should take its place: it was left in the middle of a command, or has grown.
  [[nodiscard]] bool is_spent() const;

 private:
  struct Limits {
    Duration time;  // for each command
    std::uint64_t memory = 0;
  };

  // The command in progress.
  struct Call {
    std::string name;
    const Deadline& deadline;
    Duration waited{};
  };

  static Limits read_limits();
  [[nodiscard]] renderer::Reply run(const renderer::Command& command, Call& call);
  template <typename Byte>
  void transfer(std::span<Byte> bytes, Call& call) const;
  [[noreturn]] void refuse(renderer::Reply::Kind reply, const Call& call) const;
  void check_for_truncation() const;
  void check_zlib_stream(ByteRange range, Call& call) const;
  void check_time(const Call& call) const;

  const Document& document_;
  Limits limits_;
  ChildProcess process_;
  std::size_t pages_ = 0;
  bool has_repaired_ = false;
  bool is_in_call_ = false;
  std::uint64_t bytes_for_pages_ = 0;  // of the file, read in order to draw
};

}  // namespace ommat
