#pragma once

#include <cstddef>
#include <functional>

#include "media/document/pdf_renderer.h"

// The process's renderers. Each serves one document in its life, so no file can leave anything behind for another.
namespace ommat {

inline constexpr std::size_t kMaxRenderers = 4;

// Gives `use` the document's renderer, for itself alone. If there is none, it starts one, in place of the one that has
// been idle the longest. `use` may be called twice, since a renderer can be killed from outside.
void with_renderer(const Document& document, const Deadline& deadline, const std::function<void(PdfRenderer&)>& use);

// To be called before the document is destroyed.
void end_renderer_of(const Document& document);

}  // namespace ommat
