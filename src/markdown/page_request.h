#pragma once

#include <cstddef>
#include <string>

#include "base/answer.h"
#include "base/request.h"

// What --markdown asks of a model for one page, and what it makes of the answer.
namespace ommat {

inline constexpr const char* kDefaultDocumentModel = "ibm-granite/granite-docling-258M";
inline constexpr const char* kPagePrompt = "Convert this page to docling.";
// In place of kDefaultMaxTokens, which is a third of an ordinary page.
inline constexpr std::size_t kDefaultPageTokens = 8192;

// Throws if the request's answer could be no DocTags.
Request for_markdown(Request request);

// For an answer that is taken as it is, where markdown_of() would throw.
void notice_lost_structure(const Answer::Choice& choice);

// Throws if the answer has no DocTags, and raises a notice if the Markdown is empty or lacks some of their text.
std::string markdown_of(const Answer::Choice& choice);

}  // namespace ommat
