#include "tables/xlsx_parts.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/unicode.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxWorkbookParts = 65'536;
constexpr std::uint64_t kXmlBlockBytes = 256 * kKiB;
constexpr unsigned kXmlParsing = pugi::parse_default | pugi::parse_ws_pcdata_single;

std::string_view without_prefix(std::string_view name) { return name.substr(name.find(':') + 1); }

Error damaged_workbook(std::string_view name, std::string_view reason) {
  return bad_input("{}: is damaged ({}); open it in a spreadsheet program, and save it again", name, reason);
}

// Excel writes a control character, and the underscore of text that looks like one, as _x000D_.
std::string without_excel_escapes(std::string_view text) {
  constexpr std::size_t kLength = 7;
  std::string plain;
  while (!text.empty()) {
    const bool is_escape = text.starts_with("_x") && text.size() >= kLength && text[kLength - 1] == '_';
    const std::optional<std::uint64_t> unit = is_escape ? ascii::to_number(text.substr(2, 4), 16) : std::nullopt;
    if (unit) {
      append_as_utf8(plain, std::string{static_cast<char>(*unit >> 8), static_cast<char>(*unit)}, Encoding::utf16_be);
    } else {
      plain += text.front();
    }
    text.remove_prefix(unit ? kLength : 1);
  }
  return plain;
}

// Of <si> or <is>: plain text, or runs in several fonts. Phonetic guides are left out.
std::string rich_text(pugi::xml_node holder) {
  std::string text = child_named(holder, "t").text().get();
  for (const pugi::xml_node run : children_named(holder, "r")) text += child_named(run, "t").text().get();
  return repair_utf8(without_excel_escapes(text));
}

std::string built_in_format(unsigned id) {
  if (id == 9 || id == 10) return "%";
  if ((id >= 18 && id <= 21) || id == 32 || id == 33 || (id >= 45 && id <= 47)) return "h";
  return (id >= 14 && id <= 22) || (id >= 27 && id <= 36) || (id >= 50 && id <= 58) ? "d" : "";
}

}  // namespace

std::vector<pugi::xml_node> children_named(pugi::xml_node parent, std::string_view name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node child : parent.children()) {
    if (without_prefix(child.name()) == name) found.push_back(child);
  }
  return found;
}

pugi::xml_node child_named(pugi::xml_node parent, std::string_view name) {
  return parent.find_child([name](pugi::xml_node child) { return without_prefix(child.name()) == name; });
}

XmlElements::XmlElements(SharedSource part, std::string_view wanted, std::string name, std::stop_token stop)
    : part_(std::move(part)), wanted_(wanted), name_(std::move(name)), stop_(std::move(stop)) {}

std::size_t XmlElements::find(std::string_view text, std::size_t from) {
  while (true) {
    if (const std::size_t at = buffer_.find(text, cursor_ + from); at != std::string::npos) return at - cursor_;
    if (offset_ == part_->size()) return std::string::npos;
    if (stop_.stop_requested()) throw cancelled();
    buffer_.erase(0, std::exchange(cursor_, 0));
    if (buffer_.size() > kMaxXmlElementBytes) {
      throw bad_input("{}: has a row or a text over the limit of {}; save the sheet as CSV", name_,
                      format_size(kMaxXmlElementBytes));
    }
    const Bytes block = part_->read_up_to(offset_, kXmlBlockBytes);
    offset_ += block.size();
    buffer_ += as_text(block);
  }
}

pugi::xml_node XmlElements::next() {
  for (std::size_t open = 0; (open = find("<", 0)) != std::string::npos;) {
    cursor_ += open;
    std::size_t last = find(">", 0);
    if (last == std::string::npos) break;
    const std::string_view tag = std::string_view(buffer_).substr(cursor_ + 1, last);
    const std::string_view full_name = tag.substr(0, tag.find_first_of(" \t\r\n/>"));
    if (without_prefix(full_name) != wanted_) {
      cursor_ += last;
      continue;
    }
    if (!tag.ends_with("/>")) {
      const std::string closing = fmt::format("</{}>", full_name);
      last = find(closing, last);
      if (last == std::string::npos) throw damaged_workbook(name_, "an element is never closed");
      last += closing.size() - 1;
    }
    const pugi::xml_parse_result parsed =
        element_.load_buffer(&buffer_[cursor_], last + 1, kXmlParsing, pugi::encoding_utf8);
    if (!parsed) throw damaged_workbook(name_, parsed.description());
    cursor_ += last;
    return element_.document_element();
  }
  return {};
}

Workbook::Workbook(SharedSource file, std::string name, std::stop_token stop)
    : file_(std::move(file)), name_(std::move(name)), stop_(std::move(stop)) {
  list_archive(file_, name_, [this](const ArchiveMember& member) {
    std::string path = ascii::lower(member.path);
    std::ranges::replace(path, '\\', '/');
    has_pictures_ = has_pictures_ || path.starts_with("xl/media/");
    if (path.starts_with("xl/") && !path.starts_with("xl/media/")) parts_[path] = member;
    return parts_.size() < kMaxWorkbookParts;
  });
  if (!parts_.contains("xl/workbook.xml")) {
    throw bad_input("{}: is a zip archive or another kind of spreadsheet; unpack it, or save the sheet as .xlsx or CSV",
                    name_);
  }

  std::map<std::string, std::string> sheet_paths;  // by the id of their relationship
  const pugi::xml_document links = parse("xl/_rels/workbook.xml.rels");
  for (const pugi::xml_node link : children_named(links.document_element(), "Relationship")) {
    const std::string_view type = link.attribute("Type").value();
    const std::filesystem::path target = std::filesystem::path("/xl") / ascii::lower(link.attribute("Target").value());
    const std::string path = target.lexically_normal().relative_path().string();
    if (type.ends_with("/worksheet")) sheet_paths[link.attribute("Id").value()] = path;
    if (type.ends_with("/sharedStrings") && parts_.contains(path) && shared_starts_.size() == 1)
      read_shared_texts(path);
    if (type.ends_with("/styles") && parts_.contains(path) && formats_.empty()) read_formats(path);
  }

  const pugi::xml_document book = parse("xl/workbook.xml");
  counts_from_1904_ = child_named(book.document_element(), "workbookPr").attribute("date1904").as_bool();
  for (const pugi::xml_node sheet : children_named(child_named(book.document_element(), "sheets"), "sheet")) {
    const auto is_link = [](pugi::xml_attribute attribute) { return without_prefix(attribute.name()) == "id"; };
    const auto path = sheet_paths.extract(sheet.find_attribute(is_link).value());
    if (path && std::string_view(sheet.attribute("state").as_string("visible")) == "visible") {
      sheets_.push_back({repair_utf8(sheet.attribute("name").value()), path.mapped()});
    }
  }
}

SharedSource Workbook::open(const std::string& path) const {
  const auto found = parts_.find(path);
  if (found == parts_.end()) throw damaged_workbook(name_, ascii::printable(path) + " is missing");
  return open_member(file_, found->second, name_);
}

pugi::xml_document Workbook::parse(const std::string& path) const {
  const SharedSource part = open(path);
  if (part->size() > kMaxXmlElementBytes) {
    throw bad_input("{}: its {} is over the limit of {}; save the sheet as CSV", name_, ascii::printable(path),
                    format_size(kMaxXmlElementBytes));
  }
  const Bytes text = part->read_all();
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(text.data(), text.size());
  if (!parsed) throw damaged_workbook(name_, parsed.description());
  return document;
}

XmlElements Workbook::elements(const std::string& path, std::string_view wanted) const {
  return {open(path), wanted, name_, stop_};
}

void Workbook::read_shared_texts(const std::string& path) {
  XmlElements texts = elements(path, "si");
  while (const pugi::xml_node text = texts.next()) {
    shared_texts_ += rich_text(text);
    shared_starts_.push_back(static_cast<std::uint32_t>(shared_texts_.size()));
    if (shared_texts_.size() + shared_starts_.size() * sizeof(std::uint32_t) > kMaxSharedTextBytes) {
      throw bad_input("{}: holds more text than the limit of {}; save the sheet as CSV", name_,
                      format_size(kMaxSharedTextBytes));
    }
  }
}

void Workbook::read_formats(const std::string& path) {
  const pugi::xml_document styles = parse(path);
  std::map<unsigned, std::string> custom;
  for (const pugi::xml_node format : children_named(child_named(styles.document_element(), "numFmts"), "numFmt")) {
    custom[format.attribute("numFmtId").as_uint()] = bare_number_format(format.attribute("formatCode").value());
  }
  for (const pugi::xml_node style : children_named(child_named(styles.document_element(), "cellXfs"), "xf")) {
    const unsigned id = style.attribute("numFmtId").as_uint();
    formats_.push_back(custom.contains(id) ? custom[id] : built_in_format(id));
  }
}

std::string Workbook::text_of(pugi::xml_node cell, std::uint64_t row) const {
  const std::string_view type = cell.attribute("t").as_string("n");
  if (type == "inlineStr") return rich_text(child_named(cell, "is"));
  const pugi::xml_node stored = child_named(cell, "v");
  const std::string value = repair_utf8(stored.text().get());
  if (!child_named(cell, "f").empty() && value.empty() && (type != "str" || stored.empty())) {
    throw bad_input(
        "{}, row {}: has a formula that was never worked out; open it in a spreadsheet program, and save it", name_,
        row);
  }
  if (value.empty()) return "";
  if (type == "b") return value == "0" || value == "false" ? "FALSE" : "TRUE";
  if (type == "s") {
    const std::optional<std::uint64_t> index = ascii::to_number(value);
    if (!index || *index >= shared_starts_.size() - 1) throw damaged_workbook(name_, "a cell's text is missing");
    return shared_texts_.substr(shared_starts_[*index], shared_starts_[*index + 1] - shared_starts_[*index]);
  }
  if (type != "n") return without_excel_escapes(value);
  const std::size_t style = cell.attribute("s").as_uint();
  return sheet_number_text(value, style < formats_.size() ? formats_[style] : "", counts_from_1904_);
}

}  // namespace ommat
