#pragma once

#include <string>

#include "media/document/document.h"

namespace ommat {

// Nothing is read, and no renderer is started, until a page is wanted.
SharedDocument open_pdf(std::string name, SharedSource file);

}  // namespace ommat
