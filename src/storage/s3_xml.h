#pragma once

#include <pugixml.hpp>
#include <string>
#include <string_view>

namespace ommat::s3 {

// False if `xml` is malformed or cut short. Whitespace and line ends are kept, since a key may hold any.
inline bool parse_xml(pugi::xml_document& document, std::string_view xml) {
  constexpr unsigned kVerbatim = pugi::parse_escapes | pugi::parse_cdata | pugi::parse_ws_pcdata_single;
  return document.load_buffer(xml.data(), xml.size(), kVerbatim, pugi::encoding_utf8);
}

// The text of the first <tag>; empty unless there is a whole one. A long error body arrives cut short.
inline std::string text_of(std::string_view xml, std::string_view tag) {
  pugi::xml_document document;
  const bool is_whole = parse_xml(document, xml);
  const pugi::xml_node element = document.find_node([&](pugi::xml_node node) { return node.name() == tag; });
  return is_whole || !element.next_sibling().empty() ? element.child_value() : "";
}

}  // namespace ommat::s3
