#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace headway::os {

/// Why the latest system call failed, in the system's words.
inline std::string last_error() { return std::generic_category().message(errno); }

}  // namespace headway::os
