#pragma once

#include <memory>
#include <string>

namespace indicators {
class ProgressBar;
}

namespace headway::cli {

/// Drawn on standard error, if that is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(const std::string& label);
  /// Ends the line, if the bar was left unfinished.
  ~ProgressBar();

  void show(double share);

 private:
  std::unique_ptr<indicators::ProgressBar> bar_;
  int percent_ = -1;
};

}  // namespace headway::cli
