#pragma once

#include "base/byte_source.h"

namespace ommat {

// For a file without quick seeks, which a document's reader makes by the thousand. Each part of it is fetched when it
// is first read, and kept in a temporary file.
SharedSource with_local_copy(SharedSource file);

}  // namespace ommat
