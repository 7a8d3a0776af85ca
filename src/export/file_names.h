#pragma once

#include <string>
#include <string_view>

namespace ommat {

// For an item's file, which ends in `suffix` (".jpg") or its like. It is the item's own name if that ends so.
std::string short_file_name(std::string_view id, std::string_view suffix);

// The same from the whole id, with its folders.
std::string long_file_name(std::string_view id, std::string_view suffix);

}  // namespace ommat
