#pragma once

#include <filesystem>

// Where the renderer's program and PDFium's library are. Both throw Fault::failure if theirs is missing.
namespace ommat {

std::filesystem::path find_renderer_program();
std::filesystem::path find_pdfium();

// Only Python knows all the places where its packages lie. To be called before any PDF is opened.
void set_pdfium_package(std::filesystem::path folder);

}  // namespace ommat
