#include "base/encoding.h"

#include <iconv.h>

#include <array>
#include <cstdint>

#include "base/error.h"

namespace ommat {
namespace {

constexpr std::string_view kUtf8Bom = "\xEF\xBB\xBF";
constexpr std::string_view kUtf16LeBom = "\xFF\xFE";
constexpr std::string_view kUtf16BeBom = "\xFE\xFF";
constexpr std::string_view kUtf32LeBom("\xFF\xFE\0\0", 4);

}  // namespace

Encoding sniff_encoding(std::string_view start, std::string_view name) {
  if (start.size() < 2) return Encoding::bytes;
  if (start.starts_with(kUtf32LeBom)) throw bad_input("{}: is saved as UTF-32; save it as UTF-8", name);
  // Without a byte-order mark, the zero half of an ASCII letter shows that it is UTF-16.
  if (start.starts_with(kUtf16LeBom) || (start[0] != 0 && start[1] == 0)) return Encoding::utf16_le;
  if (start.starts_with(kUtf16BeBom) || (start[0] == 0 && start[1] != 0)) return Encoding::utf16_be;
  return Encoding::bytes;
}

std::size_t append_as_utf8(std::string& text, std::string_view bytes, Encoding from) {
  constexpr std::array kIconvNames{"UTF-8", "CP1252", "UTF-16LE", "UTF-16BE"};
  const char* name = kIconvNames.at(static_cast<std::size_t>(from));
  char* in = const_cast<char*>(bytes.data());  // it is only read
  std::size_t unread = bytes.size();
  std::size_t unwritten = 3 * bytes.size();  // '€' grows the most
  text.resize(text.size() + unwritten);
  char* out = text.data() + text.size() - unwritten;

  iconv_t converter = iconv_open("UTF-8", name);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) throw failure("iconv cannot read {}; install libiconv", name);
  iconv(converter, &in, &unread, &out, &unwritten);
  iconv_close(converter);
  text.resize(text.size() - unwritten);
  return bytes.size() - unread;
}

std::string_view without_bom(std::string_view text) {
  return text.substr(text.starts_with(kUtf8Bom) ? kUtf8Bom.size() : 0);
}

void refuse_utf16(std::string_view text, std::string_view name) {
  if (text.starts_with(kUtf16LeBom) || text.starts_with(kUtf16BeBom)) {
    throw bad_input("{}: is saved as UTF-16; save it as UTF-8", name);
  }
}

}  // namespace ommat
