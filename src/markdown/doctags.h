#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Reads DocTags, the markup that Docling's models write, by the rules of docling-core. It is no XML: text is not
// escaped, and an element ends at the first closing tag of its name.
namespace ommat::doctags {

struct Element {
  std::string_view name;
  std::string_view whole;    // with its tags
  std::string_view content;  // between them
  bool is_closed = true;     // if not, it reaches to the end
};

// Whether an element of that name is a block of a page, such as a heading, a list or a table.
bool is_block(std::string_view name);

// The outermost blocks. What lies between them is passed over.
std::vector<Element> blocks_of(std::string_view text);

// The closed elements of one name, which do not overlap.
std::vector<Element> elements_named(std::string_view name, std::string_view text);

// `text` without those of its elements.
std::string without(std::span<const Element> elements, std::string_view text);

// Without whatever looks like a tag, and stripped.
std::string inner_text(std::string_view text);

// Without the whitespace at its ends, Unicode's too.
std::string_view stripped(std::string_view text);

// Whether it has the four <loc_N> tags of a bounding box.
bool has_box(std::string_view text);

// What a picture's tags say that it is, such as "bar_chart".
std::optional<std::string_view> picture_class(std::string_view text);

// Whether a tag of that name is markup, unlike the <int> of a listing.
bool is_markup(std::string_view name);

}  // namespace ommat::doctags
