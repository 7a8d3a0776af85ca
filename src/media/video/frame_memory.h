#pragma once

#include <cstddef>

struct AVBufferRef;

namespace ommat {

// For frames that are kept by the hundred and freed in any order, which would grow the heap by half through
// fragmentation. Large ones are mapped instead, and some are held for reuse. It takes no lock, so a forked child may
// use it.
AVBufferRef* frame_memory(std::size_t bytes);

}  // namespace ommat
