#pragma once

#include <cstdint>
#include <stop_token>
#include <string>

#include "base/byte_source.h"
#include "base/encoding.h"
#include "base/units.h"

namespace ommat {

inline constexpr std::uint64_t kMaxTableRowBytes = 64 * kMiB;

// The lines of a table, in UTF-8.
class LineReader {
 public:
  virtual ~LineReader() = default;

  // Without its ending. False at the end.
  virtual bool next(std::string& line) = 0;
  virtual void rewind() = 0;

  // Of the last line, from 1.
  [[nodiscard]] virtual std::uint64_t number() const = 0;
  // What was assumed about the lines so far, if anything.
  [[nodiscard]] virtual std::string note() const { return ""; }
};

// The lines of a text file in UTF-8, whether it is saved as that, as UTF-16 or as Windows-1252, and however they end.
// A rule tells those apart, as the libraries' detectors are statistical: the best of them, chardetng with a Western
// hint, takes a column of "10µl" for Chinese, and knows no UTF-16 without a byte-order mark.
class TableLines final : public LineReader {
 public:
  TableLines(SharedSource source, std::string name, std::stop_token stop);

  bool next(std::string& line) override;
  void rewind() override;
  [[nodiscard]] std::uint64_t number() const override { return number_; }
  [[nodiscard]] std::string note() const override { return note_; }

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
