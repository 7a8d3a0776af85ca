#include "markdown/markdown.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "markdown/doctags.h"
#include "markdown/pipe_table.h"

namespace ommat {
namespace {

using doctags::Element;
using doctags::inner_text;

constexpr std::string_view kPicturePlaceholder = "<!-- image -->";

// Where the ![text](address) at the start ends, or 0 if there is none on that line.
std::size_t image_link_length(std::string_view text) {
  if (!text.starts_with("![")) return 0;
  text = text.substr(0, text.find('\n'));
  const std::size_t end = text.find(')', text.find("]("));
  return end == std::string_view::npos ? 0 : end + 1;
}

std::string escaped_prose(std::string_view text) {
  std::string escaped;
  std::size_t link_end = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (at >= link_end) link_end = at + image_link_length(text.substr(at));
    const char c = text[at];
    if (c == '_' && at >= link_end && (at == 0 || text[at - 1] != '\\')) escaped += '\\';
    if (c == '&' || c == '<' || c == '>') {
      escaped += c == '&' ? "&amp;" : (c == '<' ? "&lt;" : "&gt;");
    } else {
      escaped += c;
    }
  }
  return escaped;
}

// A lone newline becomes a hard line break, and two stay a paragraph's end.
std::string paragraph_of(std::string_view text) {
  std::string broken;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with("\n\n")) {
      broken += text[at++];
    } else if (text[at] == '\n') {
      broken += "  ";
    }
    broken += text[at];
  }
  return escaped_prose(broken);
}

std::string heading_of(std::string text, int depth) {
  constexpr int kDeepest = 6;
  std::ranges::replace(text, '\n', ' ');
  return fmt::format("{:#<{}} {}", "", std::min(depth, kDeepest), escaped_prose(text));
}

// More backticks than the code has in a row.
std::string fence_for(std::string_view code, std::size_t least) {
  std::size_t run = 0;
  for (const char c : code) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  return std::string(least, '`');  // NOLINT(modernize-return-braced-init-list): braces would make two characters
}

// An element, less the footnotes inside it, which follow it in Markdown.
struct Annotated {
  explicit Annotated(std::string_view whole) {
    const std::vector<Element> notes = doctags::elements_named("footnote", whole);
    body = doctags::without(notes, whole);
    has_footnotes = !notes.empty();
    std::string joined;
    for (const Element& note : notes)
      joined.append(&note == notes.data() ? "" : "\n\n").append(inner_text(note.content));
    footnotes = escaped_prose(joined);
  }

  // The first that has no newline in it.
  [[nodiscard]] std::string caption() const {
    for (const std::string_view line : ascii::split(body, '\n')) {
      const std::vector<Element> found = doctags::elements_named("caption", line);
      if (!found.empty()) return escaped_prose(inner_text(found.front().content));
    }
    return "";
  }

  std::string body;
  std::string footnotes;
  bool has_footnotes = false;
};

std::string code_of(std::string_view whole, bool is_inline) {
  const Annotated element(whole);
  std::string code = inner_text(element.body);
  // Its language comes first, as <_Python_>.
  if (const std::size_t end = code.find('>');
      code.starts_with("<_") && end != std::string::npos && end > 3 && code[end - 1] == '_') {
    code.erase(0, end + 1);
  }
  std::string_view inside = "\n";
  if (is_inline) inside = code.starts_with('`') || code.ends_with('`') ? " " : "";
  std::string markdown = fmt::format("{0}{1}{2}{1}{0}", fence_for(code, is_inline ? 1 : 3), inside, code);
  if (!element.footnotes.empty()) markdown.append(is_inline ? " " : "\n\n").append(element.footnotes);
  return markdown;
}

std::string text_block_of(std::string_view name, std::string_view whole, bool is_inline) {
  if (name == "page_header" || name == "page_footer") return "";
  if (name == "code") return code_of(whole, is_inline);
  const std::string text = inner_text(whole);
  if (name == "title") return heading_of(text, 1);
  if (name.starts_with("section_header")) return heading_of(text, name.back() - '0' + 1);
  if (name == "formula") return text.empty() ? "" : fmt::format("{0}{1}{0}", is_inline ? "$" : "$$", text);
  if (name == "checkbox_selected") return "- [x] " + paragraph_of(text);
  if (name == "checkbox_unselected") return "- [ ] " + paragraph_of(text);
  return paragraph_of(text);
}

std::string list_of(std::string_view whole, bool is_ordered) {
  std::string list;
  std::size_t number = 0;
  for (const Element& item : doctags::elements_named("list_item", whole)) {
    if (number++ > 0) list += '\n';
    list.append(is_ordered ? fmt::format("{}. ", number) : "- ").append(paragraph_of(inner_text(item.whole)));
  }
  return list;
}

std::string table_of(std::string_view whole) {
  const Annotated element(whole);
  std::string markdown = element.caption();
  append_block(markdown, doctags::pipe_table(doctags::read_otsl(element.body)));
  append_block(markdown, element.footnotes);
  return markdown;
}

std::string picture_of(const Element& block) {
  const Annotated element(block.whole);
  const bool has_box = doctags::has_box(element.body);
  if (!block.is_closed) return std::string(has_box ? kPicturePlaceholder : "");
  std::string markdown = element.caption();
  if (has_box || element.has_footnotes) append_block(markdown, kPicturePlaceholder);
  append_block(markdown, element.footnotes);
  if (!has_box) return markdown;

  if (const std::optional<std::string_view> kind = doctags::picture_class(element.body)) {
    std::string words(*kind);
    std::ranges::replace(words, '_', ' ');
    words.front() = static_cast<char>(words.front() - 'a' + 'A');
    append_block(markdown, words);
  }
  if (block.name == "chart") append_block(markdown, doctags::pipe_table(doctags::read_otsl(element.body)));
  return markdown;
}

std::string markdown_of_block(const Element& block) {
  const std::string_view name = block.name;
  if (name == "picture" || name == "chart") return picture_of(block);
  if (name == "key_value_region") return "<!-- missing-key-value-item -->";
  if (name == "inline") {
    std::string line;
    for (const Element& run : doctags::blocks_of(block.content)) line += text_block_of(run.name, run.whole, true);
    return line;
  }
  // Of an element that was cut short, Docling keeps only that it was there.
  const std::string_view whole = block.is_closed ? block.whole : "";
  const bool is_table = name == "otsl" || (name == "document_index" && whole.find("<nl>") != std::string_view::npos);
  if (is_table) return table_of(whole);
  if (name.ends_with("ordered_list")) return list_of(whole, name == "ordered_list");
  return text_block_of(name, whole, false);
}

}  // namespace

std::string doctags_to_markdown(std::string_view page) {
  if (page.size() > kMaxDocTagsBytes) {
    throw bad_input("the DocTags take {}, but the limit is {}; give one page at a time", format_size(page.size()),
                    format_size(kMaxDocTagsBytes));
  }
  std::string markdown;
  for (const Element& block : doctags::blocks_of(page)) append_block(markdown, markdown_of_block(block));
  return markdown;
}

void append_block(std::string& markdown, std::string_view block) {
  if (!markdown.empty() && !block.empty()) markdown += "\n\n";
  markdown += block;
}

}  // namespace ommat
