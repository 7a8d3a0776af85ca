#include "tables/lines.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/byte_reading.h"
#include "base/error.h"
#include "base/utf8.h"

namespace ommat {
namespace {

constexpr std::uint64_t kTableBlockBytes = kMiB;

// Any bytes can be read as Windows-1252, but Western words have no four accented letters in a row. Such a run means
// Cyrillic, Greek or an East Asian script, which would be misread silently.
bool has_non_western_run(std::string_view line) {
  const auto is_accented = [](unsigned char byte) { return byte >= 0x80 && byte != 0xA0; };
  return !std::ranges::search_n(line, 4, true, {}, is_accented).empty();
}

}  // namespace

TableLines::TableLines(SharedSource source, std::string name, std::stop_token stop)
    : source_(std::move(source)),
      name_(std::move(name)),
      stop_(std::move(stop)),
      encoding_(sniff_encoding(as_text(head_of(*source_, 4)), name_)) {}

void TableLines::rewind() {
  offset_ = 0;
  block_.clear();
  used_ = 0;
  number_ = 0;
  after_cr_ = false;
}

bool TableLines::read_block() {
  if (stop_.stop_requested()) throw cancelled();
  if (offset_ == source_->size()) return false;
  const Bytes raw = source_->read({offset_, std::min(kTableBlockBytes, source_->size() - offset_)});
  used_ = 0;
  if (encoding_ == Encoding::bytes) {
    block_ = as_text(raw);
    offset_ += raw.size();
    return true;
  }

  block_.clear();
  // An unfinished character starts the next block, and is an error only if it is unfinished there too.
  const std::size_t read = append_as_utf8(block_, as_text(raw), encoding_);
  if (read == 0) throw bad_input("{}, line {}: its UTF-16 is damaged or cut short; save it again", name_, number_ + 1);
  offset_ += read;
  return true;
}

bool TableLines::next(std::string& line) {
  line.clear();
  bool ended = false;
  while (!ended && (used_ < block_.size() || read_block())) {
    if (std::exchange(after_cr_, false) && block_[used_] == '\n') ++used_;
    const std::string_view rest = std::string_view(block_).substr(used_);
    const auto length = static_cast<std::size_t>(
        std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin());
    line += rest.substr(0, length);
    ended = length < rest.size();
    after_cr_ = ended && rest[length] == '\r';
    used_ += length + (ended ? 1 : 0);
    if (line.size() > kMaxTableRowBytes) {
      throw bad_input("{}, line {}: is longer than the limit of {}; save the table with a line for each row", name_,
                      number_ + 1, format_size(kMaxTableRowBytes));
    }
  }
  if (!ended && line.ends_with('\x1A')) line.pop_back();  // Old Windows programs end a file with it.
  if (!ended && line.empty()) return false;
  ++number_;
  decode(line);
  return true;
}

void TableLines::decode(std::string& line) {
  if (line.find('\0') != std::string::npos) {
    throw bad_input("{}, line {}: holds zero bytes, so it is not text or is damaged; save the table as UTF-8 CSV",
                    name_, number_);
  }
  if (std::ranges::all_of(line, [](char c) { return static_cast<unsigned char>(c) < 0x80; })) return;

  const bool legacy = !is_utf8(line);
  std::uint64_t& first_of_kind = legacy ? windows_1252_line_ : utf8_line_;
  if (first_of_kind == 0) first_of_kind = number_;
  if (windows_1252_line_ != 0 && utf8_line_ != 0) {
    throw bad_input("{}, line {}: is not UTF-8, but line {} is; fix that line, and save the whole table as UTF-8",
                    name_, windows_1252_line_, utf8_line_);
  }
  if (!legacy) {
    // Joined files have a byte-order mark on later lines too.
    std::string_view rest = line;
    while (without_bom(rest).size() < rest.size()) rest = without_bom(rest);
    line.erase(0, line.size() - rest.size());
    return;
  }

  std::string text;
  if (has_non_western_run(line) || append_as_utf8(text, line, Encoding::windows_1252) < line.size()) {
    throw bad_input("{}, line {}: is in an encoding other than UTF-8, UTF-16 or Windows-1252; save it as UTF-8", name_,
                    number_);
  }
  line = std::move(text);
  if (note_.empty()) {
    note_ = fmt::format(
        "{}: is not UTF-8 (line {}), so it is read as Windows-1252; if letters look wrong, save it as UTF-8", name_,
        number_);
  }
}

}  // namespace ommat
