#include "markdown/doctags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace ommat::doctags {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::size_t kLongestTag = 40;

constexpr auto kBlocks =
    std::to_array<std::string_view>({"title", "text", "caption", "footnote", "formula", "code", "inline", "otsl",
                                     "chart", "picture", "page_header", "page_footer", "ordered_list", "unordered_list",
                                     "document_index", "key_value_region", "checkbox_selected", "checkbox_unselected"});

constexpr auto kOtherMarkup =
    std::to_array<std::string_view>({"doctag", "list_item", "page_break", "paragraph", "references", "group", "form",
                                     "smiles", "nl", "fcel", "ecel", "lcel", "ucel", "xcel", "ched", "rhed", "srow"});

// Of several in one picture, the earliest here counts.
constexpr auto kPictureClasses = std::to_array<std::string_view>({"logo",
                                                                  "photograph",
                                                                  "icon",
                                                                  "engineering_drawing",
                                                                  "line_chart",
                                                                  "bar_chart",
                                                                  "other",
                                                                  "table",
                                                                  "flow_chart",
                                                                  "screenshot_from_computer",
                                                                  "signature",
                                                                  "screenshot_from_manual",
                                                                  "geographical_map",
                                                                  "pie_chart",
                                                                  "page_thumbnail",
                                                                  "stamp",
                                                                  "music",
                                                                  "calendar",
                                                                  "qr_code",
                                                                  "bar_code",
                                                                  "full_page_image",
                                                                  "scatter_plot",
                                                                  "chemistry_structure",
                                                                  "topographical_map",
                                                                  "crossword_puzzle",
                                                                  "box_plot",
                                                                  "stacked_bar_chart",
                                                                  "scatter_chart",
                                                                  "heatmap",
                                                                  "natural_image",
                                                                  "remote_sensing",
                                                                  "screenshot",
                                                                  "chemistry_molecular_structure",
                                                                  "chemistry_markush_structure",
                                                                  "picture_group",
                                                                  "line",
                                                                  "dot_line",
                                                                  "vbar_categorical",
                                                                  "hbar_categorical"});

// Those of Python's str.strip().
constexpr auto kSpaces = std::to_array<std::string_view>(
    {" ",      "\n",     "\t",     "\r",     "\v",     "\f",     "\x1c",   "\x1d",   "\x1e",   "\x1f",
     "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
     "\u2007", "\u2008", "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"});

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

bool is_numbered(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && name.size() > prefix.size() &&
         name.find_first_not_of("0123456789", prefix.size()) == kNowhere;
}

// Of the tag whose '<' is at `at`; empty if there is none.
std::string_view name_at(std::string_view text, std::size_t at) {
  const std::string_view rest = text.substr(at + 1, kLongestTag);
  const std::size_t end = rest.find('>');
  return end == kNowhere ? std::string_view() : rest.substr(0, end);
}

Element element_at(std::string_view text, std::size_t at, std::string_view name) {
  const std::size_t content = at + name.size() + 2;
  const std::string closing = fmt::format("</{}>", name);
  const std::size_t end = text.find(closing, content);
  if (end == kNowhere) return {name, text.substr(at), text.substr(content), false};
  return {name, text.substr(at, end + closing.size() - at), text.substr(content, end - content)};
}

template <typename IsWanted>
std::vector<Element> find_elements(std::string_view text, const IsWanted& is_wanted) {
  std::vector<Element> elements;
  for (std::size_t at = 0; (at = text.find('<', at)) != kNowhere;) {
    const std::string_view name = name_at(text, at);
    at += is_wanted(name) ? elements.emplace_back(element_at(text, at, name)).whole.size() : 1;
  }
  return elements;
}

}  // namespace

bool is_block(std::string_view name) {
  constexpr std::string_view kHeading = "section_header_level_";
  if (name.size() == kHeading.size() + 1 && name.starts_with(kHeading)) return name.back() >= '1' && name.back() <= '6';
  return is_among(kBlocks, name);
}

std::vector<Element> blocks_of(std::string_view text) { return find_elements(text, is_block); }

std::vector<Element> elements_named(std::string_view name, std::string_view text) {
  std::vector<Element> elements = find_elements(text, [name](std::string_view found) { return found == name; });
  if (!elements.empty() && !elements.back().is_closed) elements.pop_back();
  return elements;
}

std::string without(std::span<const Element> elements, std::string_view text) {
  std::string rest;
  for (const Element& element : elements) {
    const auto before = static_cast<std::size_t>(element.whole.data() - text.data());
    rest += text.substr(0, before);
    text.remove_prefix(before + element.whole.size());
  }
  return rest.append(text);
}

std::string inner_text(std::string_view text) {
  std::string inner;
  const std::size_t last_end = text.rfind('>');
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool may_be_tag = text[at] == '<' && last_end != kNowhere && at < last_end;
    const char next = may_be_tag ? text[at + 1] : ' ';
    if (next == '/' || (next >= 'a' && next <= 'z') || (next >= 'A' && next <= 'Z')) {
      at = text.find('>', at);
    } else {
      inner += text[at];
    }
  }
  return std::string(stripped(inner));
}

std::string_view stripped(std::string_view text) {
  for (std::size_t before = kNowhere; before != text.size();) {
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

bool has_box(std::string_view text) {
  int sides = 0;
  for (std::size_t at = 0; (at = text.find("<loc_", at)) != kNowhere; ++at) {
    if (is_numbered(name_at(text, at), "loc_")) ++sides;
  }
  return sides >= 4;
}

std::optional<std::string_view> picture_class(std::string_view text) {
  for (const std::string_view name : kPictureClasses) {
    if (text.find(fmt::format("<{}>", name)) == kNowhere) continue;
    if (name == "line" || name == "dot_line") return "line_chart";
    return name.ends_with("bar_categorical") ? "bar_chart" : name;
  }
  return std::nullopt;
}

bool is_markup(std::string_view name) {
  if (name.starts_with('/')) name.remove_prefix(1);
  const auto is_of_series = [name](const char* prefix) { return is_numbered(name, prefix); };
  const bool is_language = name.starts_with('_') && name.ends_with('_');
  return is_block(name) || is_among(kOtherMarkup, name) || is_among(kPictureClasses, name) || is_language ||
         std::ranges::any_of(std::array{"loc_", "key_", "value_", "link_"}, is_of_series);
}

}  // namespace ommat::doctags
