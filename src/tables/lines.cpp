#include "tables/lines.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace ommat {
namespace {

constexpr std::uint64_t kTableBlockBytes = kMiB;

// Bytes 0x80 to 0x9F, with 0 for those that it leaves unused. Its other bytes are their own code points.
constexpr std::u16string_view kWindows1252(u"€\0‚ƒ„…†‡ˆ‰Š‹Œ\0Ž\0\0‘’“”•–—˜™š›œ\0žŸ", 32);

// A longer run of accented letters is no Western word, but Cyrillic, Greek or an East Asian script.
constexpr int kMaxAccentsInARow = 3;

void append_code_point(std::string& text, std::uint32_t code) {
  const int followers = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((followers == 0 ? 0 : 0xFF80U >> followers) | code >> (6 * followers));
  for (int i = followers - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

}  // namespace

TableLines::TableLines(SharedSource source, std::string name, std::stop_token stop)
    : source_(std::move(source)), name_(std::move(name)), stop_(std::move(stop)) {
  if (source_->size() < 2) return;
  // Without a byte-order mark, the zero half of an ASCII letter gives UTF-16 away.
  const Bytes start = source_->read({0, 2});
  if (as_text(start) == "\xFF\xFE" || (start[0] != 0 && start[1] == 0)) units_ = Units::utf16_little;
  if (as_text(start) == "\xFE\xFF" || (start[0] == 0 && start[1] != 0)) units_ = Units::utf16_big;
}

void TableLines::rewind() {
  offset_ = 0;
  block_.clear();
  used_ = 0;
  number_ = 0;
  after_return_ = false;
}

bool TableLines::read_block() {
  if (stop_.stop_requested()) throw cancelled();
  if (offset_ == source_->size()) return false;
  const Bytes raw = source_->read({offset_, std::min(kTableBlockBytes, source_->size() - offset_)});
  used_ = 0;
  if (units_ == Units::bytes) {
    block_ = as_text(raw);
    offset_ += raw.size();
    return true;
  }

  block_.clear();
  const std::size_t high = units_ == Units::utf16_little ? 1 : 0;
  const auto unit_at = [&](std::size_t i) {
    return static_cast<std::uint32_t>(raw[i + high] << 8 | raw[i + 1 - high]);
  };
  std::size_t i = 0;
  for (; i + 2 <= raw.size(); i += 2) {
    std::uint32_t code = unit_at(i);
    if (code >> 11 == 0xD800 >> 11) {
      if (code >= 0xDC00 || i + 4 > raw.size() || unit_at(i + 2) >> 10 != 0xDC00 >> 10) break;
      i += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit_at(i) & 0x3FF));
    }
    append_code_point(block_, code);
  }
  // What stopped the loop starts the next block, and is an error only if it stops that one too.
  if (i == 0) throw bad_input("{}, line {}: its UTF-16 is damaged or cut short; save it again", name_, number_ + 1);
  offset_ += i;
  return true;
}

bool TableLines::next(std::string& line) {
  line.clear();
  bool ended = false;
  while (!ended && (used_ < block_.size() || read_block())) {
    if (std::exchange(after_return_, false) && block_[used_] == '\n') ++used_;
    const std::string_view rest = std::string_view(block_).substr(used_);
    const auto length = static_cast<std::size_t>(
        std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin());
    line += rest.substr(0, length);
    ended = length < rest.size();
    after_return_ = ended && rest[length] == '\r';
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
  std::uint64_t& first_of_kind = legacy ? legacy_line_ : utf8_line_;
  if (first_of_kind == 0) first_of_kind = number_;
  if (legacy_line_ != 0 && utf8_line_ != 0) {
    throw bad_input("{}, line {}: is not UTF-8, but line {} is; mend that line, and save the whole table as UTF-8",
                    name_, legacy_line_, utf8_line_);
  }
  if (!legacy) {
    // Joined files have a byte-order mark on later lines too.
    while (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    return;
  }

  std::string text;
  int run = 0;
  for (const char c : line) {
    const auto byte = static_cast<unsigned char>(c);
    const std::uint32_t code = byte >= 0x80 && byte < 0xA0 ? kWindows1252[byte - 0x80] : byte;
    run = byte < 0x80 || byte == 0xA0 ? 0 : run + 1;
    if (code == 0 || run > kMaxAccentsInARow) {
      throw bad_input("{}, line {}: is in an encoding other than UTF-8, UTF-16 or Windows-1252; save it as UTF-8",
                      name_, number_);
    }
    append_code_point(text, code);
  }
  line = std::move(text);
  if (note_.empty()) {
    note_ = fmt::format(
        "{}: is not UTF-8 (line {}), so it is read as Windows-1252; if letters look wrong, save it as UTF-8", name_,
        number_);
  }
}

}  // namespace ommat
