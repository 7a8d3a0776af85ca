#pragma once

#include <string_view>

namespace ommat {

// Whether words of the DocTags are missing from their Markdown, or a table's cells have run together. Page headers and
// footers do not count. Docling's rules lose text in several ways, so this compares the results and knows none of them.
bool loses_text(std::string_view page, std::string_view markdown);

}  // namespace ommat
