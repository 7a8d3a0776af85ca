// Resizes raw RGB from standard input, once for each instruction set: resize_tool WIDTH HEIGHT TO_WIDTH TO_HEIGHT
// FILTER
#include <cstdio>
#include <string>

#include "kernels/cpu.h"
#include "resize/resize.h"

int main(int argc, char** argv) try {
  using namespace ommat;
  if (argc != 6) return 2;
  const auto number = [&](int index) { return std::stoi(argv[index]); };
  Image image({number(1), number(2)});
  if (std::fread(image.pixels.data(), 1, image.pixels.size(), stdin) != image.pixels.size()) return 2;
  for (const std::string& name : instruction_sets()) {
    use_instruction_set(name);
    const Image out = resize(image, {number(3), number(4)}, static_cast<Filter>(number(5)));
    std::fwrite(out.pixels.data(), 1, out.pixels.size(), stdout);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
