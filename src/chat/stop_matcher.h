#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headway::chat {

/// Finds the first of some strings in text that arrives in pieces. The first is the one that ends first, and of those
/// the longest, so the result does not depend on where the pieces were cut.
class StopMatcher {
 public:
  struct Match {
    std::string stop;
    std::string rest;  // what followed it in its last piece
  };

  /// Empty strings never match.
  explicit StopMatcher(std::vector<std::string> stops);

  /// Returns the text that can no longer be part of a stop string. Not to be called after a match.
  std::string push(std::string_view text);
  /// Ends the text, releasing what was held back.
  std::string finish();

  [[nodiscard]] const std::optional<Match>& match() const { return match_; }

 private:
  [[nodiscard]] size_t first_possible_start() const;

  std::vector<std::string> stops_;  // longest first
  std::string held_;
  std::optional<Match> match_;
};

}  // namespace headway::chat
