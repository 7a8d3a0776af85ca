#pragma once

#include <cstdint>
#include <map>
#include <pugixml.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "storage/archive.h"

// The XML files inside an .xlsx workbook. Writers differ in their namespace prefixes, so names are matched without.
namespace ommat {

inline constexpr std::uint64_t kMaxXmlElementBytes = 16 * kMiB;
inline constexpr std::uint64_t kMaxSharedTextBytes = 256 * kMiB;

std::vector<pugi::xml_node> children_named(pugi::xml_node parent, std::string_view name);
// Null if there is none.
pugi::xml_node child_named(pugi::xml_node parent, std::string_view name);

// The elements of one name, parsed one at a time, so that a sheet is never whole in memory.
class XmlElements {
 public:
  XmlElements(SharedSource part, std::string_view wanted, std::string name, std::stop_token stop);

  // Valid until the next call. Null at the end.
  pugi::xml_node next();

 private:
  // Where `text` is, from `from` bytes after the cursor; npos if the part ends first.
  std::size_t find(std::string_view text, std::size_t from);

  SharedSource part_;
  std::string wanted_;
  std::string name_;
  std::stop_token stop_;
  std::uint64_t offset_ = 0;
  std::string buffer_;
  std::size_t cursor_ = 0;
  pugi::xml_document element_;
};

// What all of a workbook's sheets share.
class Workbook {
 public:
  struct Sheet {
    std::string title;
    std::string path;
  };

  Workbook(SharedSource file, std::string name, std::stop_token stop);

  // Without the hidden ones.
  [[nodiscard]] const std::vector<Sheet>& sheets() const { return sheets_; }
  [[nodiscard]] bool has_pictures() const { return has_pictures_; }

  [[nodiscard]] XmlElements elements(const std::string& path, std::string_view wanted) const;

  // Of a sheet's <c> element. `row` is for errors.
  [[nodiscard]] std::string text_of(pugi::xml_node cell, std::uint64_t row) const;

 private:
  [[nodiscard]] SharedSource open(const std::string& path) const;
  [[nodiscard]] pugi::xml_document parse(const std::string& path) const;
  void read_shared_texts(const std::string& path);
  void read_formats(const std::string& path);

  SharedSource file_;
  std::string name_;
  std::stop_token stop_;
  std::map<std::string, ArchiveMember> parts_;  // by their paths in lower case
  std::vector<Sheet> sheets_;
  bool has_pictures_ = false;
  bool counts_from_1904_ = false;
  std::string shared_texts_;
  std::vector<std::uint32_t> shared_starts_{0};  // and the end of the last
  std::vector<std::string> formats_;             // for each style, its number format without literal text
};

// A number as its cell's format means it: a date or a time in ISO 8601, a percentage, a code with leading zeros, or
// else its value to Excel's 15 digits.
std::string sheet_number_text(std::string_view stored, std::string_view format, bool counts_from_1904);

// The first section of a number format, in lower case, without quoted text, colours and locales.
std::string bare_number_format(std::string_view code);

}  // namespace ommat
