#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>
#include <set>

#include "experts/cache.h"
#include "os/memory.h"
#include "quant/random.h"

namespace headway::experts {

struct Geometry {
  int width = 256;
  int hidden = 64;
  int count = 40;
  int used = 2;
  bool normed = false;
  std::vector<quant::Format> formats;  // of each layer's gate and up
  int draft_rows = 0;                  // if above 0, the last layer is a draft head's, which wider passes leave out
};

/// Layers of random experts, both on the device and on the host, which add to one residual.
class Rig {
 public:
  Rig(ops::Device& device, Geometry geometry, int most_rows)
      : device_(device),
        geometry_(std::move(geometry)),
        step_(take<ops::Step>(1)),
        input_(take<float>(size_t{1} * most_rows * geometry_.width)),
        residual_(take<float>(size_t{1} * most_rows * geometry_.width)) {
    auto* norm = take<float>(geometry_.width);
    put_random(norm, geometry_.width);
    for (const quant::Format format : geometry_.formats) {
      ops::Experts op{.input = {input_, geometry_.width,
                                geometry_.normed ? ops::Norm{norm, geometry_.width, false, 1e-6F} : ops::Norm{}},
                      .logits = logits_.emplace_back(take<float>(size_t{1} * most_rows * geometry_.count)),
                      .count = geometry_.count,
                      .used = geometry_.used,
                      .residual = {residual_, 1, geometry_.width}};
      resident.push_back(op);
      std::tie(op.gate, resident.back().gate) = matrices(format, geometry_.width, geometry_.hidden);
      std::tie(op.up, resident.back().up) = matrices(format, geometry_.width, geometry_.hidden);
      std::tie(op.down, resident.back().down) = matrices(quant::Format::q5_0, geometry_.hidden, geometry_.width);
      on_host.push_back(op);
    }
  }

  /// The first `pinned` layers are within the device's reach.
  std::unique_ptr<Cache> cache(int per_layer, size_t pinned, std::optional<double> share) {
    auto made = std::make_unique<Cache>(device_, Layout(on_host, per_layer, {geometry_.draft_rows}));
    const auto reach = [&](const std::byte* address) -> const std::byte* {
      const size_t index =
          std::ranges::find(memory_, address, [](const auto& each) { return each.bytes().data(); }) - memory_.begin();
      return index / 3 < pinned ? pins_[index].get() : nullptr;
    };
    made->open(on_host, reach, {.threads = 2, .share = share});
    return made;
  }

  /// Draws new inputs, gives each row experts from the last `reach`, and returns each layer's.
  std::vector<std::set<int>> route(int rows, int reach) {
    put_random(input_, size_t{1} * rows * geometry_.width);
    std::vector<std::set<int>> chosen;
    std::vector<int> order(reach);
    std::iota(order.begin(), order.end(), geometry_.count - reach);
    for (float* const place : logits_) {
      std::vector<float> logits(size_t{1} * rows * geometry_.count);
      std::set<int>& own = chosen.emplace_back();
      for (int row = 0; row < rows; ++row) {
        std::ranges::shuffle(order, random);
        for (int rank = 0; rank < geometry_.used; ++rank)
          logits[row * geometry_.count + order[rank]] = static_cast<float>(1 + rank);
        own.insert(order.begin(), order.begin() + geometry_.used);
      }
      device_.upload(place, std::as_bytes(std::span(logits)));
    }
    return chosen;
  }

  [[nodiscard]] int layers_for(int rows) const {
    return static_cast<int>(on_host.size()) - (geometry_.draft_rows > 0 && rows > geometry_.draft_rows ? 1 : 0);
  }

  /// As the engine would queue them.
  [[nodiscard]] std::vector<ops::Op> through(const Cache& cache, int rows) const {
    std::vector<ops::Op> stages;
    for (int layer = 0; layer < layers_for(rows); ++layer) {
      if (cache.tenant() == Tenant::model && layer + 1 == std::ssize(on_host)) {
        std::ranges::copy(cache.bind_cramped(on_host[layer]), std::back_inserter(stages));
        continue;
      }
      const auto [load, op] = cache.bind(layer, on_host[layer]);
      stages.emplace_back(load);
      if (layer + 1 < layers_for(rows)) {
        const ops::LoadExperts next = cache.bind(layer + 1, on_host[layer + 1]).first;
        if (ops::can_stream(load, next, rows)) stages.emplace_back(ops::StreamExperts{next});
      }
      stages.emplace_back(op);
    }
    return stages;
  }

  struct Result {
    std::vector<std::uint32_t> bits;
    ops::Step step;
  };

  template <class Op>
  Result run(const std::vector<Op>& stages, int rows) {
    Result result{std::vector<std::uint32_t>(size_t{1} * rows * geometry_.width)};
    device_.upload(residual_, std::as_bytes(std::span(result.bits)));
    device_.upload(step_, std::as_bytes(std::span(&result.step, 1)));
    ops::Program program;
    for (const Op& op : stages)
      program.push_back({{step_, rows, rows > ops::kMaxStepRows ? ops::Phase::prefill : ops::Phase::decode}, op});
    device_.reserve(program);
    device_.run(program);
    device_.synchronize();
    device_.download(std::as_writable_bytes(std::span(result.bits)), residual_);
    device_.download(std::as_writable_bytes(std::span(&result.step, 1)), step_);
    return result;
  }

  std::mt19937 random{1};
  std::vector<ops::Experts> resident;
  std::vector<ops::Experts> on_host;

 private:
  template <class T>
  T* take(size_t count) {
    return reinterpret_cast<T*>(buffers_.emplace_back(device_.allocate(count * sizeof(T))).get());
  }

  void put_random(float* place, size_t count) {
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return std::uniform_real_distribution<float>(-2, 2)(random); });
    device_.upload(place, std::as_bytes(std::span(values)));
  }

  /// On the host, and on the device.
  std::pair<ops::ExpertMatrices, ops::ExpertMatrices> matrices(quant::Format format, int cols, int rows) {
    const size_t stride = ops::Matrix{nullptr, format, cols, rows}.bytes();
    const std::span<std::byte> bytes = memory_.emplace_back(stride * geometry_.count).bytes();
    quant::fill_random(format, bytes, 0.05F, random());
    pins_.push_back(device_.pin(bytes));
    auto* copy = take<std::byte>(bytes.size());
    device_.upload(copy, bytes);
    return {{{bytes.data(), format, cols, rows}, stride}, {{copy, format, cols, rows}, stride}};
  }

  ops::Device& device_;
  Geometry geometry_;
  std::vector<ops::Buffer> buffers_;
  std::deque<os::HugeMemory> memory_;
  std::vector<ops::Buffer> pins_;
  ops::Step* step_;
  float* input_;
  float* residual_;
  std::vector<float*> logits_;
};

inline void expect_same_bits(Rig& rig, Cache& cache, int rows, int reach) {
  if (rows > ops::kMaxStepRows) cache.drain();
  rig.route(rows, reach);
  const Rig::Result got = rig.run(rig.through(cache, rows), rows);
  EXPECT_EQ(got.step.poisoned, 0);
  EXPECT_GT(std::set(got.bits.begin(), got.bits.end()).size(), 16);
  const std::vector resident(rig.resident.begin(), rig.resident.begin() + rig.layers_for(rows));
  EXPECT_TRUE(got.bits == rig.run(resident, rows).bits) << rows << " rows";
}

}  // namespace headway::experts
