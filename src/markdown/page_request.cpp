#include "markdown/page_request.h"

#include "base/ascii.h"
#include "base/notice.h"
#include "base/option.h"
#include "markdown/doctags.h"
#include "markdown/losses.h"
#include "markdown/markdown.h"

namespace ommat {
namespace {

constexpr const char* kKeepTagsAdvice = "make the upstream keep special tokens, as llama-server does with --special";

// Positions are ordinary tokens, and all that is left of the markup once the special ones are dropped.
bool lacks_its_tags(std::string_view page) {
  return ascii::trim(page).starts_with("<loc_") && page.find("</") == std::string_view::npos;
}

}  // namespace

Request for_markdown(Request request) {
  if (request.schema || !request.answer_choices.empty()) {
    throw bad_input("{} and {} exclude each other; leave one out", option::kMarkdown,
                    request.schema ? option::kSchema : option::kChoices);
  }
  request.keep_special_tokens = true;
  return request;
}

void notice_lost_structure(const Answer::Choice& choice) {
  if (!lacks_its_tags(choice.text)) return;
  raise_notice(fmt::format("a document model's answers came without the tags of their structure; {}", kKeepTagsAdvice));
}

std::string markdown_of(const Answer::Choice& choice) {
  const std::string& page = choice.text;
  if (page.find("<doctag>") == std::string::npos) {
    if (lacks_its_tags(page))
      throw bad_input("the answer has positions but not the tags of its structure; {}", kKeepTagsAdvice);
    if (doctags::blocks_of(page).empty()) {
      throw bad_input("the answer has no DocTags to turn into Markdown; use a document model, such as {}",
                      kDefaultDocumentModel);
    }
  }
  std::string markdown = doctags_to_markdown(page);
  if (loses_text(page, markdown)) {
    raise_notice("text in the DocTags is missing or misplaced in the Markdown, as it would be in Docling's");
  } else if (markdown.empty()) {
    raise_notice("pages gave no Markdown: the model found them blank, apart from any header or footer");
  }
  return markdown;
}

}  // namespace ommat
