#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <span>

#include "fixture.h"

namespace headway::op_test {

using ops::Sampling;

inline std::string describe(const Sampling& sampling) {
  return fmt::format("temperature {}, top_k {}, top_p {}, min_p {}", sampling.temperature, sampling.top_k,
                     sampling.top_p, sampling.min_p);
}

/// What one sequence asks for, and its text.
struct Ask {
  Sampling sampling;
  std::vector<ops::Scored> biases;
  int likeliest = -1;
  float* host_logits = nullptr;
  std::vector<Token> text;
  bool is_masked = false;
};

/// Rows of logits on a device.
class Sampler {
 public:
  Sampler(ops::Device& device, ops::Phase phase, const std::vector<float>& logits, int vocabulary)
      : rows(static_cast<int>(logits.size()) / vocabulary),
        device_(device),
        phase_(phase),
        memory_(device),
        mailbox_(device.allocate_shared(sizeof(ops::Mailbox))),
        step_(memory_.poisoned<ops::Step>(1)),
        samplers_(memory_.poisoned<ops::Sampler>(ops::kMaxStepRows)),
        op_{memory_.place(logits),
            vocabulary,
            {memory_.poisoned<Token>(size_t{ops::kMaxStepRows} * kCapacity), kCapacity},
            samplers_,
            reinterpret_cast<ops::Mailbox*>(mailbox_.get())} {}

  /// The tokens of `count` rows from `first` on, the first of which will be at `position`.
  std::vector<Token> draw(const Sampling& sampling, int position, int first, int count, bool recorded = false) {
    // In prefill the step has more rows than are sampled.
    const int unsampled = phase_ == ops::Phase::prefill ? 40 : 0;
    memory_.write(samplers_, {sampling});
    return run({{.position = position - 1 - unsampled, .rows = unsampled + count}}, first, count, recorded);
  }

  /// A token for each ask, from a row of its own. The sequences are in the reverse order of the rows.
  std::vector<Token> draw_each(const std::vector<Ask>& asks) {
    std::vector<ops::Part> parts;
    for (const auto& [sampling, biases, likeliest, host_logits, text, is_masked] : asks) {
      const auto sequence = static_cast<int>(asks.size() - 1 - parts.size());
      const ops::Scored* placed = biases.empty() ? nullptr : memory_.place(biases);
      memory_.write(samplers_ + sequence,
                    {sampling, placed, static_cast<int>(biases.size()), likeliest, host_logits, is_masked});
      device_.upload(op_.texts.of(sequence), std::as_bytes(std::span(text)));
      parts.push_back({.sequence = sequence, .position = static_cast<int>(text.size()) - 1, .rows = 1});
    }
    return run(parts, 0, static_cast<int>(asks.size()), false);
  }

  [[nodiscard]] const ops::Report& report(int row) const { return op_.mailbox->reports[row]; }

  /// From now on steps get their masks from `masks`. `meanwhile` is called with each one's serial once it is queued,
  /// and returns whether it is to be poisoned.
  void use_masks(const ops::Masks& masks, std::function<bool(std::uint32_t)> meanwhile) {
    op_.masks = masks;
    meanwhile_ = std::move(meanwhile);
  }

  /// Reports the first draw that the reference does not allow.
  void expect_right(const std::string& name, const Sampling& sampling) {
    std::vector<reference::Shortlist> shortlists;
    for (size_t row = 0; row < static_cast<size_t>(rows); ++row) shortlists.emplace_back(logits(row), sampling);
    const bool is_costly = shortlists[0].size() > 2000;
    const int passes = sampling.temperature <= 0 || is_costly ? 1 : 6;
    for (int position = 100; position < 100 + passes * rows; position += rows) {
      const std::vector<Token> tokens = draw(sampling, position, 0, rows);
      for (int row = 0; row < rows; ++row) {
        const std::vector<Token> winners = shortlists[row].winners(position + row);
        if (std::ranges::count(winners, tokens[row]) > 0) continue;
        ADD_FAILURE() << fmt::format("{} of {}, {}: row {} for position {} is {}, not {} (of {} kept)", name,
                                     op_.vocabulary, describe(sampling), row, position + row,
                                     token_name(row, tokens[row]), token_name(row, winners[0]), shortlists[row].size());
        return;
      }
    }
  }

  const int rows;

  [[nodiscard]] std::span<const float> logits(size_t row) const {
    return {memory_.initial(op_.logits) + row * op_.vocabulary, static_cast<size_t>(op_.vocabulary)};
  }

 private:
  static constexpr int kCapacity = 4000;

  std::vector<Token> run(const std::vector<ops::Part>& parts, int first, int count, bool recorded) {
    ops::Step step{.serial = ++serial_};
    std::ranges::copy(parts, step.parts);
    memory_.write(step_, step);
    ops::Sample op = op_;
    op.logits += static_cast<size_t>(first) * op.vocabulary;
    const ops::Batch batch{step_, count, phase_, static_cast<int>(parts.size())};
    const ops::Program program{{batch, op}};
    device_.reserve(program);
    const auto graph = recorded ? device_.record(program) : nullptr;
    recorded ? graph->launch() : device_.run(program);
    const bool is_poisoned = meanwhile_ && meanwhile_(serial_);
    device_.synchronize();

    EXPECT_EQ(op.mailbox->flag.value, serial_ + (is_poisoned ? ops::kAborted : 0));
    int last = -1;
    for (const ops::Part& part : parts) {
      last += batch.part_rows();
      EXPECT_EQ(memory_.read(op.texts.of(part.sequence) + part.position + part.rows, 1)[0], op.mailbox->tokens[last]);
    }
    memory_.check_guards();
    return {op.mailbox->tokens, op.mailbox->tokens + count};
  }

  [[nodiscard]] std::string token_name(int row, Token token) const {
    if (token < 0 || token >= op_.vocabulary) return fmt::format("{} (no token)", token);
    const float logit = logits(row)[token];
    const auto above = std::ranges::count_if(logits(row), [&](float other) { return other > logit; });
    return fmt::format("{} (logit {}, {} above it)", token, logit, above);
  }

  ops::Device& device_;
  ops::Phase phase_;
  Memory memory_;
  ops::Buffer mailbox_;
  ops::Step* step_;
  ops::Sampler* samplers_;
  ops::Sample op_;
  std::function<bool(std::uint32_t)> meanwhile_;
  std::uint32_t serial_ = 0;
};

}  // namespace headway::op_test
