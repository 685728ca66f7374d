#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <numeric>
#include <random>
#include <set>

#include "experts/binder.h"
#include "support/devices.h"

namespace headway::experts {
namespace {

constexpr int kExperts = 300;
constexpr int kUsed = 3;
constexpr int kRows = 40;

/// A cache as a list, of (layer, expert) with the last used at the back.
class PlainCache {
 public:
  explicit PlainCache(size_t slots) : slots_(slots) {}

  /// Returns the misses, which are exact unless a tie in age has been broken.
  int use(int layer, const std::set<int>& experts, bool admits) {
    int misses = 0;
    for (const int expert : experts) {
      const auto found = std::ranges::find(held_, std::pair(layer, expert));
      misses += found == held_.end() ? 1 : 0;
      if (!admits) continue;
      if (found != held_.end()) held_.erase(found);
      held_.emplace_back(layer, expert);
    }
    while (held_.size() > slots_) held_.pop_front();
    return misses;
  }

 private:
  size_t slots_;
  std::list<std::pair<int, int>> held_;
};

/// Three layers, of which the first and the last have experts of one size.
class Cache : public support::DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped()) return;
    logits_ = device().allocate(sizeof(float) * kRows * kExperts);
    step_ = device().allocate(sizeof(ops::Step));
    std::ranges::generate(weights_, [&] { return static_cast<std::byte>(random_()); });
    pinned_ = device().pin(weights_);
    const std::byte* next = pinned_.get();
    const auto matrices = [&](quant::Format format, int rows) {
      const ops::Matrix first{next, format, 32, rows};
      next += first.bytes() * kExperts;
      return ops::ExpertMatrices{first, first.bytes()};
    };
    for (const auto down : {quant::Format::q5_0, quant::Format::f32, quant::Format::q5_0}) {
      body_.emplace_back(ops::Experts{.logits = reinterpret_cast<float*>(logits_.get()),
                                      .count = kExperts,
                                      .used = kUsed,
                                      .gate = matrices(quant::Format::q4_0, 32),
                                      .up = matrices(quant::Format::q8_0, 32),
                                      .down = matrices(down, 64)});
    }
  }

  /// Gives each row experts from the last `reach`, and returns them all.
  std::set<int> route(int rows, int reach) {
    std::vector<float> logits(static_cast<size_t>(rows) * kExperts);
    std::vector<int> order(reach);
    std::iota(order.begin(), order.end(), kExperts - reach);
    std::set<int> chosen;
    for (int row = 0; row < rows; ++row) {
      std::ranges::shuffle(order, random_);
      for (int rank = 0; rank < kUsed; ++rank) logits[row * kExperts + order[rank]] = 1;
      chosen.insert(order.begin(), order.begin() + kUsed);
    }
    device().upload(logits_.get(), std::as_bytes(std::span(logits)));
    return chosen;
  }

  ops::Usage run(const ops::LoadExperts& load, int rows, ops::Phase phase) {
    const ops::Step fresh;
    device().upload(step_.get(), std::as_bytes(std::span(&fresh, 1)));
    const ops::Program program{{{reinterpret_cast<ops::Step*>(step_.get()), rows, phase}, load}};
    device().reserve(program);
    device().run(program);
    device().synchronize();
    return read<ops::Step>(step_.get(), 1)[0].usage;
  }

  template <class T>
  std::vector<T> read(const void* from, size_t count) {
    std::vector<T> values(count);
    device().download(std::as_writable_bytes(std::span(values)), from);
    return values;
  }

  void expect_in_place(const ops::Experts& original, const ops::Experts& cached, const std::set<int>& experts) {
    const auto places = read<std::int32_t>(cached.places, kExperts);
    for (const auto member : {&ops::Experts::gate, &ops::Experts::up, &ops::Experts::down}) {
      const auto& [first, stride] = original.*member;
      for (const int expert : experts) {
        const std::span want(&weights_[first.data - pinned_.get() + expert * stride], first.bytes());
        const auto got =
            read<std::byte>((cached.*member).first.data + places[expert] * (cached.*member).stride, want.size());
        ASSERT_TRUE(std::ranges::equal(got, want)) << "expert " << expert;
      }
    }
  }

  std::mt19937 random_{1};
  std::vector<std::byte> weights_ = std::vector<std::byte>(6 << 20);
  ops::Buffer pinned_;
  ops::Buffer logits_;
  ops::Buffer step_;
  std::vector<ops::Op> body_;
};
HEADWAY_ON_EACH_DEVICE(Cache);

TEST_P(Cache, HoldsWhatRowsChooseAndMissesAsAListByRecencyDoes) {
  for (const int per_layer : {1, 60, 200, kExperts}) {
    const Layout layout(body_, kRows, per_layer);
    ASSERT_EQ(layout.pools().size(), 2);
    const ops::Buffer arena = device().allocate(layout.bytes());
    Binder binder(layout, arena.get());
    std::vector<std::pair<ops::LoadExperts, ops::Experts>> layers;
    for (const ops::Op& op : body_) layers.push_back(binder.bind(std::get<ops::Experts>(op)));
    std::array plain{PlainCache(layout.pools()[0].slots), PlainCache(layout.pools()[1].slots)};

    double misses = 0;
    double plain_misses = 0;
    for (int pass = 0; pass < 150 && !HasFailure(); ++pass) {
      SCOPED_TRACE(testing::Message() << per_layer << " a layer, pass " << pass);
      const int layer = pass % 3;
      const bool decodes = random_() % 8 != 0;
      const int rows = decodes ? std::array{1, 1, 4, ops::kMaxStepRows}[random_() % 4] : kRows;
      const std::set<int> chosen = route(rows, random_() % 2 == 0 ? 30 : kExperts);
      const ops::Usage usage = run(layers[layer].first, rows, decodes ? ops::Phase::decode : ops::Phase::prefill);
      expect_in_place(std::get<ops::Experts>(body_[layer]), layers[layer].second, chosen);
      EXPECT_EQ(usage.experts, chosen.size());
      misses += usage.expert_misses;
      plain_misses += plain.at(layer % 2).use(layer, chosen, decodes);
    }
    EXPECT_NEAR(misses, plain_misses, per_layer == kExperts ? 0 : 0.03 * plain_misses) << per_layer << " a layer";
  }
}

}  // namespace
}  // namespace headway::experts
