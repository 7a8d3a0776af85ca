#include "media/document/pdf_renderer.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <new>
#include <optional>
#include <type_traits>

#include "base/ascii.h"
#include "base/clock_time.h"
#include "base/encoding.h"
#include "base/variables.h"
#include "media/document/renderer_files.h"
#include "media/memory.h"

namespace ommat {
namespace {

using ReplyKind = renderer::Reply::Kind;
using CommandKind = renderer::Command::Kind;

constexpr const char* kTimeVariable = "OMMAT_PDF_TIMEOUT";
constexpr const char* kMemoryVariable = "OMMAT_PDF_MEMORY";

template <typename Message>
std::span<std::uint8_t> bytes_of_message(Message& message) {
  return {reinterpret_cast<std::uint8_t*>(&message), sizeof message};
}

// PDFium ends lines as Windows does, and puts a mark in place of a hyphen that splits a word over two lines.
std::string plain_text_layer(std::string_view utf16) {
  constexpr std::string_view kHyphenMark = "\xEF\xBF\xBE";
  std::string text;
  while (!utf16.empty()) {
    const std::size_t valid = append_as_utf8(text, utf16, Encoding::utf16_le);
    utf16.remove_prefix(std::min(valid + 2, utf16.size()));  // with half of a surrogate pair
  }
  text = ascii::replace_all(text, kHyphenMark, "");
  std::erase_if(text, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; });
  return text;
}

}  // namespace

PdfRenderer::Limits PdfRenderer::read_limits() {
  constexpr double kMaxSeconds = 60;  // as for all of a request's headers
  constexpr std::uint64_t kMinMemory = 16 * kMiB;
  const std::string time = first_variable({kTimeVariable}).value_or("30s");
  const double seconds = parse_duration(time).value_or(0);
  if (seconds <= 0 || seconds > kMaxSeconds) {
    throw failure("{} is '{}'; give a time with its unit, up to {}s", kTimeVariable, ascii::printable(time),
                  kMaxSeconds);
  }
  const std::string memory = first_variable({kMemoryVariable}).value_or("1GiB");
  const std::uint64_t bytes = parse_size(memory).value_or(0);
  if (bytes < kMinMemory) {
    throw failure("{} is '{}'; give a size of {} or more", kMemoryVariable, ascii::printable(memory),
                  format_size(kMinMemory));
  }
  return {std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds)), bytes};
}

void PdfRenderer::check_time(const Call& call) const {
  call.deadline.check(call.name);
  if (call.waited <= limits_.time) return;
  throw bad_input("{}: takes over the limit of {:g} s to draw; print the PDF to a simpler one, or raise {}", call.name,
                  std::chrono::duration<double>(limits_.time).count(), kTimeVariable);
}

// The time is added up from short waits, so that neither a slow download nor Ctrl-Z counts against the document.
template <typename Byte>
void PdfRenderer::transfer(std::span<Byte> bytes, Call& call) const {
  constexpr std::chrono::milliseconds kWait(50);
  while (!bytes.empty()) {
    check_time(call);
    const Instant start = Clock::now();
    std::optional<std::size_t> moved;
    if constexpr (std::is_const_v<Byte>) {
      moved = process_.send(bytes, kWait);
    } else {
      moved = process_.receive(bytes, kWait);
    }
    if (!moved) {
      throw RendererDied(
          fmt::format("{}: the PDF renderer crashed on it; the file may be damaged, so export it again", call.name));
    }
    call.waited += std::min<Duration>(Clock::now() - start, 2 * kWait);
    bytes = bytes.subspan(*moved);
  }
}

PdfRenderer::PdfRenderer(const Document& document, const Deadline& deadline)
    : document_(document),
      limits_(read_limits()),
      process_({find_renderer_program().string(), find_pdfium().string(), std::to_string(getpid())}) {
  Call call{document.name(), deadline};
  const renderer::Reply reply =
      run({.kind = CommandKind::open, .file_bytes = document.file().size(), .memory_bytes = limits_.memory}, call);
  has_repaired_ = reply.kind == ReplyKind::repaired;
  if (has_repaired_ || reply.kind == ReplyKind::damaged) check_for_truncation();
  if (!has_repaired_ && reply.kind != ReplyKind::opened) refuse(reply.kind, call);
  if (reply.count == 0) throw bad_input("{}: the PDF file has no pages; export it again", call.name);
  if (reply.count > kMaxPages) {
    throw bad_input("{}: has {} pages, over the limit of {}; split it", call.name, reply.count, kMaxPages);
  }
  pages_ = reply.count;
  is_in_call_ = false;
}

// PDFium would show what it finds of an unfinished download, with blanks for the rest.
void PdfRenderer::check_for_truncation() const {
  const std::uint64_t size = document_.file().size();
  const std::uint64_t tail = std::min(size, 4 * kKiB);
  if (as_text(document_.file().read({size - tail, tail})).find("%%EOF") != std::string_view::npos) return;
  throw bad_input("{}: the PDF file is damaged (it is truncated, and its end is missing); copy or download it again",
                  document_.name());
}

// A flat picture also compresses to zeros, but has the right checksum.
void PdfRenderer::check_zlib_stream(ByteRange range, Call& call) const {
  constexpr std::uint64_t kPieceBytes = 64 * kKiB;
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
  const Owned<z_stream, inflateEnd> release(&stream);
  Bytes in;
  Bytes out(kPieceBytes);
  for (int status = Z_OK; status != Z_STREAM_END;) {
    check_time(call);
    if (status != Z_OK) refuse(ReplyKind::zero_filled, call);
    if (stream.avail_in == 0) {
      in = document_.file().read({range.offset, std::min(range.size, kPieceBytes)});
      range = {range.offset + in.size(), range.size - in.size()};
      stream.next_in = in.data();
      stream.avail_in = static_cast<uInt>(in.size());
    }
    stream.next_out = out.data();
    stream.avail_out = static_cast<uInt>(out.size());
    const Instant start = Clock::now();
    status = inflate(&stream, Z_NO_FLUSH);
    call.waited += Clock::now() - start;
  }
}

renderer::Reply PdfRenderer::run(const renderer::Command& command, Call& call) {
  is_in_call_ = true;
  renderer::Command sent = command;
  transfer(ByteView(bytes_of_message(sent)), call);
  while (true) {
    renderer::Reply reply;
    transfer(bytes_of_message(reply), call);
    if (reply.kind != ReplyKind::read && reply.kind != ReplyKind::check) return reply;
    const ByteRange range{reply.offset, reply.count};
    if (!range.lies_within(document_.file().size())) refuse(ReplyKind::damaged, call);
    if (reply.kind == ReplyKind::check) {
      check_zlib_stream(range, call);
      continue;
    }
    if (reply.count > renderer::kMaxReadBytes) refuse(ReplyKind::damaged, call);
    const Bytes part = document_.file().read(range);
    transfer(ByteView(part), call);
    if (command.kind == CommandKind::draw) bytes_for_pages_ += reply.count;
  }
}

PageExtent PdfRenderer::measure(std::size_t page, const Deadline& deadline) {
  Call call{document_.name_of(page), deadline};
  const renderer::Reply reply = run({.kind = CommandKind::measure, .page = static_cast<std::int32_t>(page - 1)}, call);
  if (reply.kind != ReplyKind::measured) refuse(reply.kind, call);
  const auto is_length = [](float side) { return std::isfinite(side) && side > 0; };
  if (!is_length(reply.width) || !is_length(reply.height)) refuse(ReplyKind::damaged, call);
  is_in_call_ = false;
  return {reply.width, reply.height};
}

DrawnPage PdfRenderer::draw(std::size_t page, Size size, const Deadline& deadline) {
  // Finding the page may read all those before it, which a new renderer would only have to do again.
  static_cast<void>(measure(page, deadline));
  Call call{document_.name_of(page), deadline};
  const renderer::Reply reply =
      run({CommandKind::draw, static_cast<std::int32_t>(page - 1), size.width, size.height}, call);
  if (reply.kind != ReplyKind::drawn || reply.count > renderer::kMaxTextUnits) refuse(reply.kind, call);
  DrawnPage drawn{.image = Image(size)};
  transfer(std::span(drawn.image.pixels), call);
  Bytes utf16(2 * reply.count);
  transfer(std::span(utf16), call);
  is_in_call_ = false;
  drawn.text = plain_text_layer(as_text(utf16));
  return drawn;
}

// PDFium keeps every stream that it has read for as long as the document is open.
bool PdfRenderer::is_spent() const {
  constexpr std::uint64_t kMaxKeptBytes = 8 * kMiB;
  return is_in_call_ || bytes_for_pages_ > kMaxKeptBytes;
}

void PdfRenderer::refuse(ReplyKind reply, const Call& call) const {
  switch (reply) {
    case ReplyKind::no_library:
      throw failure("{}: cannot be loaded as PDFium; run `pip install --upgrade pypdfium2`", find_pdfium().string());
    case ReplyKind::no_sandbox:
      throw failure("{}: this system does not let the PDF renderer confine itself; allow seccomp filters", call.name);
    case ReplyKind::out_of_memory:
      throw bad_input("{}: takes over the limit of {} of memory to draw; print the PDF to a simpler one, or raise {}",
                      call.name, format_size(limits_.memory), kMemoryVariable);
    case ReplyKind::zero_filled:
      throw bad_input(
          "{}: the PDF file is damaged (part of it is only zeros, as in an unfinished download); copy or download it "
          "again",
          call.name);
    case ReplyKind::locked:
      throw bad_input("{}: the PDF file is locked with a password; save a copy without it, as `qpdf --decrypt` does",
                      call.name);
    case ReplyKind::unknown_encryption:
      throw bad_input("{}: the PDF file is locked with a certificate or DRM; save a copy without that", call.name);
    case ReplyKind::dynamic_form:
      throw bad_input("{}: is a dynamic XFA form, whose pages only its scripts can make; print it to an ordinary PDF",
                      call.name);
    default:
      throw bad_input("{}: the PDF file is damaged; get a new copy, or export it again", call.name);
  }
}

}  // namespace ommat
