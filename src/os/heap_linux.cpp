#include <malloc.h>

#include "os/heap.h"

namespace headway::os {

size_t block_size(void* block) { return ::malloc_usable_size(block); }

void release_free_heap() { ::malloc_trim(0); }

}  // namespace headway::os
