#pragma once

#include <cstddef>

namespace headway::os {

/// The bytes of a block from `malloc`, which may be more than were asked for. 0 for null.
size_t block_size(void* block);

/// Gives the system the heap's free pages, which the allocator would otherwise keep for the thread that used them.
void release_free_heap();

}  // namespace headway::os
