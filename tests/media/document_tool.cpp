// document_tool FILE DETAIL FOLDER: writes each page as N.rgb and its text layer as N.txt, and prints its size.
#include <cstdio>
#include <filesystem>
#include <memory>

#include "base/file.h"
#include "media/document/document.h"

int main(int argc, char** argv) try {
  using namespace ommat;
  if (argc != 4) return 2;
  const SharedDocument document =
      open_document("file", source_of(std::make_shared<const Bytes>(read_file(argv[1], kMaxPictureBytes))));
  if (!document) throw bad_input("no document");
  const std::filesystem::path folder = argv[3];
  for (std::size_t page = 1; page <= document->pages({}); ++page) {
    const Size size = document->probe(page, detail_named(argv[2]).value(), {}).size;
    const DrawnPage drawn = document->draw(page, size, {});
    write_file(folder / fmt::format("{}.rgb", page), drawn.image.pixels);
    write_file(folder / fmt::format("{}.txt", page), as_bytes(drawn.text));
    fmt::println("{} {}", size.width, size.height);
  }
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
