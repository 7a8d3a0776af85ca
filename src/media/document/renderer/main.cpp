// ommat-pdf LIBRARY PARENT_ID: draws the pages of one PDF for the process on its standard input. See pdf_renderer.h.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "media/document/renderer/pdfium.h"
#include "media/document/renderer/protocol.h"
#include "media/document/renderer/sandbox.h"

namespace ommat::renderer {
namespace {

// Ends the process if the parent has gone.
template <typename Byte>
void transfer_all(const auto& transfer, Byte* bytes, std::size_t count) {
  while (count > 0) {
    const ssize_t moved = transfer(STDIN_FILENO, bytes, count);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) _exit(0);
    bytes += moved;
    count -= static_cast<std::size_t>(moved);
  }
}

void send(const void* bytes, std::size_t count) { transfer_all(write, static_cast<const char*>(bytes), count); }
void send(const Reply& reply) { send(&reply, sizeof reply); }
void receive(void* bytes, std::size_t count) { transfer_all(read, static_cast<char*>(bytes), count); }

Command next_command() {
  Command command;
  receive(&command, sizeof command);
  return command;
}

[[noreturn]] void give_up(Reply::Kind why) {
  send({.kind = why});
  _exit(1);
}

// An unfinished download often has its full length, with zeros for what never came. PDFium would draw the page without
// those parts. It reads a stream in one piece, and all else in pieces of 512 bytes.
class ZeroFillWatch {
 public:
  void see(std::uint64_t offset, const unsigned char* bytes, std::uint64_t count) {
    if (count < kPiece) return;
    const bool is_zlib = bytes[0] == 0x78 && (bytes[0] << 8 | bytes[1]) % 31 == 0;
    if (is_zlib && count > kPiece && has_zeros(bytes, count))
      send({.kind = Reply::Kind::check, .offset = offset, .count = count});
    if (count != kPiece || !is_index_read_ || !has_zeros(bytes, count)) return;
    // To its parser a zero is white space, so it goes on and on where it looks for an object.
    if (offset == zeros_end_) give_up(Reply::Kind::zero_filled);
    zeros_end_ = offset + count;
  }

  // The search for the index may pass through padding and pictures.
  void end_of_index() { is_index_read_ = true; }

 private:
  static constexpr std::size_t kPiece = 512;

  static bool has_zeros(const unsigned char* bytes, std::uint64_t count) {
    static constexpr std::array<unsigned char, kPiece> kZeros{};
    return memmem(bytes, count, kZeros.data(), kZeros.size()) != nullptr;
  }

  bool is_index_read_ = false;
  std::uint64_t zeros_end_ = UINT64_MAX;
};

// PDFium's parser reads 512 bytes at a time, so this reads ahead, and further while the reading goes straight on.
class ParentsFile {
 public:
  explicit ParentsFile(std::uint64_t size) : size_(size) {}

  bool read(std::uint64_t offset, unsigned char* into, std::uint64_t count) {
    if (offset > size_ || count > size_ - offset) return false;
    while (count > 0) {
      if (offset < start_ || offset >= start_ + block_.size()) fetch(offset, count);
      const std::uint64_t taken = std::min(count, start_ + block_.size() - offset);
      std::memcpy(into, &block_[offset - start_], taken);
      into += taken;
      offset += taken;
      count -= taken;
    }
    return true;
  }

 private:
  void fetch(std::uint64_t offset, std::uint64_t wanted) {
    constexpr std::uint64_t kMinAhead = 1 << 10;
    constexpr std::uint64_t kMaxAhead = 32 << 10;
    ahead_ = offset == start_ + block_.size() ? std::clamp(2 * ahead_, kMinAhead, kMaxAhead) : kMinAhead;
    start_ = offset;
    block_.resize(std::min({std::max(wanted, ahead_), kMaxReadBytes, size_ - offset}));
    send({.kind = Reply::Kind::read, .offset = offset, .count = block_.size()});
    receive(block_.data(), block_.size());
  }

  std::uint64_t size_;
  std::uint64_t start_ = 0;
  std::uint64_t ahead_ = 0;
  std::vector<unsigned char> block_;
};

class OpenPdf {
 public:
  OpenPdf(const Pdfium& pdfium, std::uint64_t size) : pdfium_(pdfium), file_(size), access_{size, read_file, this} {
    document_ = pdfium.open(&access_, nullptr);
    if (document_ == nullptr) {
      const unsigned long error = pdfium.last_error();
      if (error == kPasswordError) give_up(Reply::Kind::locked);
      give_up(error == kSecurityError ? Reply::Kind::unknown_encryption : Reply::Kind::damaged);
    }
    watch_.end_of_index();
    const int form_type = pdfium.form_type(document_);
    if (form_type == kDynamicXfaForm) give_up(Reply::Kind::dynamic_form);
    if (form_type != kNoForm) form_ = pdfium.open_form(document_, &environment_);
    if (form_type != kNoForm && form_ == nullptr) give_up(Reply::Kind::damaged);
    send({.kind = pdfium.has_valid_index(document_) != 0 ? Reply::Kind::opened : Reply::Kind::repaired,
          .count = static_cast<std::uint64_t>(pdfium.count_pages(document_))});
  }
  OpenPdf(const OpenPdf&) = delete;
  OpenPdf& operator=(const OpenPdf&) = delete;

  void measure(int index) const {
    PageSize size;
    if (pdfium_.measure_page(document_, index, &size) == 0) give_up(Reply::Kind::damaged);
    send({.kind = Reply::Kind::measured, .width = size.width, .height = size.height});
  }

  void draw(int index, int width, int height) const {
    Handle page = pdfium_.open_page(document_, index);
    if (page == nullptr) give_up(Reply::Kind::damaged);
    if (form_ != nullptr) pdfium_.attach_form(page, form_);
    const std::vector<unsigned char> pixels = pixels_of(page, width, height);
    const std::vector<unsigned short> text = text_of(page);
    if (form_ != nullptr) pdfium_.detach_form(page, form_);
    pdfium_.close_page(page);
    send({.kind = Reply::Kind::drawn, .count = text.size()});
    send(pixels.data(), pixels.size());
    send(text.data(), text.size() * sizeof(unsigned short));
  }

 private:
  static int read_file(void* self, unsigned long offset, unsigned char* into, unsigned long count) {
    OpenPdf& pdf = *static_cast<OpenPdf*>(self);
    if (!pdf.file_.read(offset, into, count)) return 0;
    pdf.watch_.see(offset, into, count);
    return 1;
  }

  [[nodiscard]] std::vector<unsigned char> pixels_of(Handle page, int width, int height) const {
    std::vector<unsigned char> pixels(std::size_t{3} * width * height, 0xFF);
    Handle bitmap = pdfium_.wrap_bitmap(width, height, kBgrBitmap, pixels.data(), 3 * width);
    if (bitmap == nullptr) give_up(Reply::Kind::out_of_memory);
    pdfium_.draw_page(bitmap, page, 0, 0, width, height, 0, kWithAnnotations);
    if (form_ != nullptr) pdfium_.draw_form(form_, bitmap, page, 0, 0, width, height, 0, kWithAnnotations);
    pdfium_.drop_bitmap(bitmap);
    for (unsigned char *pixel = pixels.data(), *end = pixel + pixels.size(); pixel != end; pixel += 3) {
      std::swap(pixel[0], pixel[2]);
    }
    return pixels;
  }

  [[nodiscard]] std::vector<unsigned short> text_of(Handle page) const {
    Handle layer = pdfium_.open_text(page);
    if (layer == nullptr) return {};
    const int count = std::clamp(pdfium_.count_characters(layer), 0, static_cast<int>(kMaxTextUnits));
    std::vector<unsigned short> text(2 * static_cast<std::size_t>(count) + 1);
    const int written = count == 0 ? 0 : pdfium_.read_text(layer, 0, count, text.data());  // with a closing zero
    text.resize(std::clamp(written - 1, 0, static_cast<int>(kMaxTextUnits)));
    pdfium_.close_text(layer);
    return text;
  }

  const Pdfium& pdfium_;
  ParentsFile file_;
  ZeroFillWatch watch_;
  FileAccess access_;
  FormEnvironment environment_;
  Handle document_ = nullptr;
  Handle form_ = nullptr;
};

[[noreturn]] void serve(const char* library, pid_t parent) {
  end_with_parent(parent);
  const Pdfium pdfium(library);
  const Command opening = next_command();
  if (!pdfium.is_complete()) give_up(Reply::Kind::no_library);
  if (!enter_sandbox(opening.memory_bytes)) give_up(Reply::Kind::no_sandbox);
  const PdfiumConfig config;
  pdfium.start(&config);
  OpenPdf pdf(pdfium, opening.file_bytes);
  while (true) {
    const Command command = next_command();
    command.kind == Command::Kind::draw ? pdf.draw(command.page, command.width, command.height)
                                        : pdf.measure(command.page);
  }
}

void* unless_out_of_memory(void* block) {
  if (block == nullptr) give_up(Reply::Kind::out_of_memory);
  return block;
}

}  // namespace
}  // namespace ommat::renderer

// PDFium leaves out a picture for which it gets no memory, and reports success. So no allocation may fail quietly.
// NOLINTBEGIN(clang-diagnostic-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* block, std::size_t size);

void* malloc(std::size_t size) noexcept { return ommat::renderer::unless_out_of_memory(__libc_malloc(size)); }

void* calloc(std::size_t count, std::size_t size) noexcept {
  return ommat::renderer::unless_out_of_memory(__libc_calloc(count, size));
}

void* realloc(void* block, std::size_t size) noexcept {
  void* moved = __libc_realloc(block, size);
  return size == 0 ? moved : ommat::renderer::unless_out_of_memory(moved);
}
}
// NOLINTEND(clang-diagnostic-reserved-identifier, readability-inconsistent-declaration-parameter-name)

int main(int argc, char** argv) {
  if (argc == 3) ommat::renderer::serve(argv[1], static_cast<pid_t>(std::strtol(argv[2], nullptr, 10)));
  std::fputs("ommat-pdf draws PDF pages for ommat, which starts it; see `ommat generate --help`\n", stderr);
  return 2;
}
