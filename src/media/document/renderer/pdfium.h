#pragma once

#include <dlfcn.h>

#include <array>

// The part of PDFium's C interface that is used. pypdfium2 carries the library without its headers.
namespace ommat::renderer {

using Handle = void*;

struct PdfiumConfig {
  int version = 2;
  const char** font_folders = nullptr;
  void* isolate = nullptr;
  unsigned embedder_slot = 0;
};

struct FileAccess {
  unsigned long size = 0;
  int (*read)(void* context, unsigned long offset, unsigned char* into, unsigned long count) = nullptr;
  void* context = nullptr;
};

// With no callbacks, and so with no script engine, even in a build that has one.
struct FormEnvironment {
  int version = 2;
  std::array<void*, 64> callbacks{};
};

struct PageSize {
  float width = 0;
  float height = 0;
};

inline constexpr unsigned long kPasswordError = 4;
inline constexpr unsigned long kSecurityError = 5;
inline constexpr int kNoForm = 0;
inline constexpr int kDynamicXfaForm = 2;
inline constexpr int kBgrBitmap = 2;
inline constexpr int kWithAnnotations = 1;

class Pdfium {
  // Becomes a pointer to a function of whatever type it is assigned to.
  struct Symbol {
    void* address;

    template <typename Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol find(const char* name) {
    void* address = library_ == nullptr ? nullptr : dlsym(library_, name);
    is_complete_ = is_complete_ && address != nullptr;
    return {address};
  }

  void* library_;
  bool is_complete_ = true;

 public:
  explicit Pdfium(const char* path) : library_(dlopen(path, RTLD_NOW)) {}

  [[nodiscard]] bool is_complete() const { return is_complete_; }

  void (*start)(const PdfiumConfig*) = find("FPDF_InitLibraryWithConfig");
  unsigned long (*last_error)() = find("FPDF_GetLastError");

  Handle (*open)(FileAccess*, const char* password) = find("FPDF_LoadCustomDocument");
  int (*has_valid_index)(Handle document) = find("FPDF_DocumentHasValidCrossReferenceTable");
  int (*count_pages)(Handle document) = find("FPDF_GetPageCount");
  int (*measure_page)(Handle document, int index, PageSize*) = find("FPDF_GetPageSizeByIndexF");
  Handle (*open_page)(Handle document, int index) = find("FPDF_LoadPage");
  void (*close_page)(Handle page) = find("FPDF_ClosePage");

  int (*form_type)(Handle document) = find("FPDF_GetFormType");
  Handle (*open_form)(Handle document, FormEnvironment*) = find("FPDFDOC_InitFormFillEnvironment");
  void (*attach_form)(Handle page, Handle form) = find("FORM_OnAfterLoadPage");
  void (*detach_form)(Handle page, Handle form) = find("FORM_OnBeforeClosePage");

  Handle (*wrap_bitmap)(int width, int height, int format, void* pixels, int stride) = find("FPDFBitmap_CreateEx");
  void (*drop_bitmap)(Handle bitmap) = find("FPDFBitmap_Destroy");
  void (*draw_page)(Handle bitmap, Handle page, int x, int y, int width, int height, int turns,
                    int flags) = find("FPDF_RenderPageBitmap");
  void (*draw_form)(Handle form, Handle bitmap, Handle page, int x, int y, int width, int height, int turns,
                    int flags) = find("FPDF_FFLDraw");

  Handle (*open_text)(Handle page) = find("FPDFText_LoadPage");
  int (*count_characters)(Handle text) = find("FPDFText_CountChars");
  int (*read_text)(Handle text, int first, int count, unsigned short* into) = find("FPDFText_GetText");
  void (*close_text)(Handle text) = find("FPDFText_ClosePage");
};

}  // namespace ommat::renderer
