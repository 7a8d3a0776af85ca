// Reads a JSON array of DocTags, and writes one of [Markdown, whether it loses text], or of errors.
#include <iostream>
#include <string>

#include "base/error.h"
#include "base/json.h"
#include "markdown/losses.h"
#include "markdown/markdown.h"

int main() try {
  using namespace ommat;
  Json results = Json::array();
  for (const Json& page : Json::parse(std::cin)) {
    try {
      const std::string markdown = doctags_to_markdown(page.get<std::string>());
      results.push_back(Json::array({markdown, loses_text(page.get<std::string>(), markdown)}));
    } catch (const Error& error) {
      results.push_back(error.what());
    }
  }
  std::cout << to_text(results);
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}
