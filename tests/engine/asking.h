#pragma once

#include <bit>
#include <functional>
#include <future>
#include <vector>

#include "engine/engine.h"

namespace headway::engine {

struct Answer {
  std::vector<Token> tokens;
  std::vector<std::uint32_t> bits;  // of every probability, which shows the least change in the logits
  Outcome outcome;
};

class Collector final : public Listener {
 public:
  /// `go_on` hears how many tokens have come.
  explicit Collector(std::function<bool(size_t)> go_on = [](size_t) { return true; }) : go_on_(std::move(go_on)) {}

  bool on_token(const Pick& pick) override {
    so_far_.tokens.push_back(pick.token);
    so_far_.bits.push_back(std::bit_cast<std::uint32_t>(pick.log_probability));
    for (const ops::Scored& each : pick.likeliest) so_far_.bits.push_back(std::bit_cast<std::uint32_t>(each.value));
    return go_on_(so_far_.tokens.size());
  }
  void on_end(const Outcome& outcome) override { answer_.set_value({so_far_.tokens, so_far_.bits, outcome}); }
  Answer wait() { return answer_.get_future().get(); }

 private:
  std::function<bool(size_t)> go_on_;
  Answer so_far_;
  std::promise<Answer> answer_;
};

inline Answer ask(Engine& engine, Request request, size_t stop_after = SIZE_MAX) {
  Collector collector([&](size_t count) { return count < stop_after; });
  const auto ticket = engine.submit(std::move(request), collector);
  return collector.wait();
}

inline std::vector<Token> joined(std::vector<Token> first, const std::vector<Token>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace headway::engine
