#include "chat/stop_matcher.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace headway::chat {

StopMatcher::StopMatcher(std::vector<std::string> stops) : stops_(std::move(stops)) {
  std::erase(stops_, "");
  std::ranges::sort(stops_, std::greater{}, [](const std::string& stop) { return stop.size(); });
}

std::string StopMatcher::push(std::string_view text) {
  for (size_t i = 0; i < text.size(); ++i) {
    held_ += text[i];
    const auto stop = std::ranges::find_if(stops_, [&](const std::string& each) { return held_.ends_with(each); });
    if (stop != stops_.end()) {
      match_ = Match{.stop = *stop, .rest = std::string(text.substr(i + 1))};
      held_.resize(held_.size() - stop->size());
      return finish();
    }
  }
  std::string released = held_.substr(0, first_possible_start());
  held_.erase(0, released.size());
  return released;
}

std::string StopMatcher::finish() { return std::exchange(held_, {}); }

size_t StopMatcher::first_possible_start() const {
  std::string_view tail = held_;
  const auto begins_with_tail = [&](const std::string& stop) { return stop.starts_with(tail); };
  while (!tail.empty() && std::ranges::none_of(stops_, begins_with_tail)) tail.remove_prefix(1);
  return held_.size() - tail.size();
}

}  // namespace headway::chat
