#pragma once

#include <string_view>
#include <vector>

#include "ops/ops.h"

namespace headway::bench {

/// What a reader would call each stage of a pass, such as "Router".
std::vector<std::string_view> name_stages(const ops::Program& program);

}  // namespace headway::bench
