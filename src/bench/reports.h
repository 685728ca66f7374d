#pragma once

#include <string>

#include "bench/results.h"

namespace headway::bench {

/// Tables for a terminal.
std::string text_report(const Results& results);

/// The figures, and every token with its time.
std::string json_report(const Results& results);

/// The tables and plots of the token gaps, on a page that loads nothing else.
std::string html_report(const Results& results);

}  // namespace headway::bench
