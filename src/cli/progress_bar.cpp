#include "cli/progress_bar.h"

#include <unistd.h>

#include <indicators/progress_bar.hpp>
#include <iostream>

namespace headway::cli {

ProgressBar::ProgressBar(const std::string& label) {
  namespace option = indicators::option;
  if (isatty(STDERR_FILENO) == 0) return;
  bar_ = std::make_unique<indicators::ProgressBar>(option::PrefixText{label + " "}, option::BarWidth{30},
                                                   option::ShowPercentage{true}, option::ShowElapsedTime{true},
                                                   option::ShowRemainingTime{true}, option::Stream{std::cerr});
}

ProgressBar::~ProgressBar() {
  if (percent_ >= 0 && percent_ < 100) std::cerr << '\n';
}

void ProgressBar::show(double share) {
  const int percent = static_cast<int>(share * 100);
  if (!bar_ || percent <= percent_) return;
  percent_ = percent;
  bar_->set_progress(percent);
}

}  // namespace headway::cli
