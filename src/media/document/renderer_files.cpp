#include "media/document/renderer_files.h"

#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/own_folder.h"
#include "base/variables.h"

namespace ommat {
namespace {

constexpr const char* kPdfiumLibrary = "libpdfium.so";
constexpr const char* kPdfiumPackage = "pypdfium2_raw";

std::filesystem::path& known_pdfium_package() {
  static auto* const folder = new std::filesystem::path();
  return *folder;
}

bool is_there(const std::filesystem::path& file) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(file, unreadable);
}

}  // namespace

std::filesystem::path find_renderer_program() {
  std::filesystem::path program = own_folder() / "ommat-pdf";
  if (is_there(program)) return program;
  throw failure("{}: is missing, and PDF pages are drawn by it; install ommat again", program.string());
}

std::filesystem::path find_pdfium() {
  if (const std::optional<std::string> given = first_variable({"OMMAT_PDFIUM"})) {
    if (is_there(*given)) return std::filesystem::absolute(*given);
    throw failure("OMMAT_PDFIUM is '{}', which is no file; give the path of {}", *given, kPdfiumLibrary);
  }
  // This code lies in a build folder, in a Python package or a folder of one, or in an environment's bin/.
  const std::filesystem::path own = own_folder();
  std::vector<std::filesystem::path> folders = {own, known_pdfium_package(), own / ".." / kPdfiumPackage,
                                                own / "../.." / kPdfiumPackage};
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(own / "../lib", unreadable)) {
    if (!entry.path().filename().string().starts_with("python3")) continue;
    for (const char* site : {"site-packages", "dist-packages"}) folders.push_back(entry.path() / site / kPdfiumPackage);
  }
  for (const std::filesystem::path& folder : folders) {
    if (!folder.empty() && is_there(folder / kPdfiumLibrary)) return folder / kPdfiumLibrary;
  }
  throw failure("PDFium, which draws PDF pages, was not found; run `pip install pypdfium2`, or set OMMAT_PDFIUM to {}",
                kPdfiumLibrary);
}

void set_pdfium_package(std::filesystem::path folder) { known_pdfium_package() = std::move(folder); }

}  // namespace ommat
