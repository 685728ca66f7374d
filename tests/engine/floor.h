#pragma once

// A scheduler that a test drives itself, so that arrivals and cancels fall between turns, and requests to give it.

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <random>
#include <tuple>

#include "engine/asking.h"
#include "engine/scheduler.h"
#include "engine/stand_ins.h"

namespace headway::engine {

struct Client {
  Client(Request request, size_t stop_after)
      : stop_after(stop_after),
        collector([this](size_t count) { return (tokens = count) < this->stop_after; }),
        job{std::move(request), collector} {}

  size_t stop_after;
  size_t tokens = 0;
  Collector collector;
  Job job;
};

class Floor {
 public:
  Floor(const std::string& preset, const Options& options)
      : loaded_(random_model(preset), options), scheduler_(loaded_, options, jobs_) {}

  Client& arrive(Request request, size_t stop_after = SIZE_MAX) {
    Client& client = clients.emplace_back(std::move(request), stop_after);
    jobs_.add(client.job);
    return client;
  }

  void run_until(const std::function<bool()>& enough) {
    while (!enough() && (!scheduler_.is_idle() || jobs_.activity().waiting_requests > 0)) {
      std::ignore = scheduler_.prefiller().await_rows(row_patience);
      scheduler_.turn();
    }
  }
  void run_out() {
    run_until([] { return false; });
  }

  [[nodiscard]] StepCounts counts() const { return scheduler_.counts(); }
  [[nodiscard]] RequestTotals totals() const { return jobs_.activity().requests; }
  [[nodiscard]] size_t running() const { return jobs_.activity().running_requests; }

  std::deque<Client> clients;
  /// A turn waits this long for a prompt's PLE rows. Otherwise any number of steps may pass while they are read.
  std::chrono::milliseconds row_patience = std::chrono::minutes(1);

 private:
  LoadedModel loaded_;
  JobQueue jobs_;
  Scheduler scheduler_;
};

inline Options crowded(support::Backend backend, int sequences, int context = 200) {
  Options options = options_for(backend, true);
  options.sequences = sequences;
  options.context = sequences * context;
  options.lazy_mode = models::LazyMode::on;
  options.ple_prefetch = options.boundary_overlap = true;
  return options;
}

/// Each client must have got what it gets alone with every speed-up off, or the start of that if it was cancelled.
inline void expect_as_alone(const std::string& preset, support::Backend backend, int ubatch,
                            std::deque<Client>& clients, ops::CacheFormats formats = {}) {
  Options options = options_for(backend);
  options.context = 1024;
  options.ubatch = ubatch;
  options.cache_formats = formats;
  Engine engine(random_model(preset), options);
  for (Client& client : clients) {
    const Answer got = client.collector.wait();
    if (client.job.cancelled && got.tokens.empty()) continue;
    const Answer alone = ask(engine, client.job.request, client.job.cancelled ? got.tokens.size() : client.stop_after);
    EXPECT_EQ(got.tokens, alone.tokens) << preset;
    EXPECT_TRUE(got.bits == alone.bits) << preset;
    EXPECT_TRUE(got.outcome.ending == alone.outcome.ending || client.job.cancelled) << got.outcome.error;
  }
}

inline const HostChain kTypical{.order = {SamplerKind::penalties, SamplerKind::typical, SamplerKind::temperature},
                                .typical_p = 0.8F};

inline Request plain_request(size_t prompt, int tokens, unsigned seed) {
  return {.prompt = random_tokens(prompt, seed),
          .max_tokens = tokens,
          .sampling = kSeeded,
          .reuse_prefix = false,
          .likeliest = 2};
}

/// Allows a few tokens that depend on all so far, so a mask that comes a step early or late changes the text.
class HashGuide final : public Guide {
 public:
  HashGuide(unsigned seed, int good_masks) : states_{seed}, good_masks_(good_masks) {}

  static MakeGuide maker(unsigned seed, int good_masks = 1000) {
    return [=] { return std::make_unique<HashGuide>(seed, good_masks); };
  }

  void fill(TokenMask mask) override {
    if (std::ssize(states_) > good_masks_) fail("the guide is lost");
    std::ranges::fill(mask, 0);
    for (const Token token : choices()) allow(mask, token);
  }

  void accept(Token token) override {
    EXPECT_GT(std::ranges::count(choices(), token), 0);
    states_.push_back(states_.back() * 31 + token + 1);
  }

  void take_back(int tokens) override { states_.resize(states_.size() - tokens); }

 private:
  [[nodiscard]] std::vector<Token> choices() const {
    return random_tokens(states_.back() % 3 == 0 ? 1 : 50, states_.back());
  }

  std::vector<unsigned> states_;
  int good_masks_;
};

inline Request random_request(std::mt19937& random) {
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  Request request = plain_request(1 + below(below(3) == 0 ? 70 : 12), below(24), random());
  if (below(3) == 0) request.sampling = kGreedy;
  if (below(3) == 0) request.sampling.top_k = 0;
  request.sampling.seed = random();
  if (below(2) == 0) request.sampling.penalties = {below(40), 1.3F, 0.4F, 1.5F};
  for (int count = below(3) * 100; count > 0; --count)
    request.biases.push_back({below(1000), below(2) == 0 ? 2 : -INFINITY});
  if (below(2) == 0) request.likeliest.reset();
  if (below(5) == 0) request.host_chain = kTypical;
  if (below(3) == 0) {
    request.make_guide = HashGuide::maker(random(), below(4) == 0 ? below(12) : 1000);
    std::erase_if(request.biases, [](ops::Scored bias) { return std::isinf(bias.value); });
  }
  return request;
}

}  // namespace headway::engine
