#pragma once

#include <cstdint>
#include <stop_token>
#include <string>

#include "base/byte_source.h"
#include "base/encoding.h"
#include "base/units.h"

namespace ommat {

inline constexpr std::uint64_t kMaxTableRowBytes = 64 * kMiB;

// The lines of a text file in UTF-8, whether it is saved as that, as UTF-16 or as Windows-1252, and however they end.
class TableLines {
 public:
  TableLines(SharedSource source, std::string name, std::stop_token stop);

  // Without its ending. False at the end.
  bool next(std::string& line);
  void rewind();

  // Of the last line, from 1.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  // Empty unless a line was read as Windows-1252.
  [[nodiscard]] const std::string& note() const { return note_; }

 private:
  bool read_block();
  void decode(std::string& line);

  SharedSource source_;
  std::string name_;
  std::stop_token stop_;
  Encoding encoding_;
  std::uint64_t offset_ = 0;
  std::string block_;
  std::size_t used_ = 0;
  std::uint64_t number_ = 0;
  bool after_cr_ = false;
  std::uint64_t utf8_line_ = 0;  // the first of each kind
  std::uint64_t windows_1252_line_ = 0;
  std::string note_;
};

}  // namespace ommat
