#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/request.h"
#include "server/openai/field.h"

namespace ommat::openai {

// Gives an output item of one of the caller's stored responses, as a turn that holds it alone.
using FindItem = std::function<std::optional<Message>(std::string_view id)>;

// A response's `input`: a string, or an array of items. `find_item` is empty where nothing is stored, as in a batch.
std::vector<Message> read_input(const Field& input, const FindItem& find_item);

}  // namespace ommat::openai
