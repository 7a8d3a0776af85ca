// picture_tool FILE...: decodes each file, writes it as FILE.png and prints one line for it, with tabs between the
// fields:
//   FORMAT WIDTH HEIGHT FRAMES NOTICE...    or    refused-by-probe|refused-by-decode MESSAGE

#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>

#include "base/error.h"
#include "base/notice.h"
#include "media/picture/picture.h"
#include "media/picture/png_writer.h"

namespace ommat {
namespace {

void report(const std::string& path) {
  std::ifstream in(path, std::ios::binary);
  Bytes bytes(std::istreambuf_iterator<char>(in), {});
  bytes.shrink_to_fit();  // so that the address sanitizer sees a read past the end
  const std::string name = path.substr(path.rfind('/') + 1);
  const char* step = "probe";
  try {
    const PictureInfo info = probe_picture(bytes, name);
    step = "decode";
    NoticeCollector notices;
    const Image image = decode_picture(bytes, name);
    if (image.size != info.size) throw failure("{}: the probe and the decoder disagree on its size", name);
    std::ofstream(path + ".png", std::ios::binary) << as_text(encode_png(image));
    std::cout << format_name(info.format) << '\t' << info.size.width << '\t' << info.size.height << '\t' << info.frames;
    for (const std::string& notice : notices.take()) std::cout << '\t' << notice;
    std::cout << '\n';
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    std::cout << "refused-by-" << step << '\t' << error.what() << '\n';
  }
}

}  // namespace
}  // namespace ommat

int main(int argc, char** argv) {
  try {
    std::for_each(argv + 1, argv + argc, ommat::report);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
