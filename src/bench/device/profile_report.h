#pragma once

#include "bench/device/profile.h"
#include "bench/reports.h"

namespace headway::bench {

/// A table for each pass, with a line for each kind of stage. The JSON also has every single stage.
Reports report_profile(const Profile& profile);

}  // namespace headway::bench
