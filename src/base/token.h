#pragma once

#include <cstdint>

namespace headway {

using Token = std::int32_t;

}  // namespace headway
