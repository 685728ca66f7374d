#include "engine/sequence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace headway::engine {

template <class T>
T* Sequence::make_shared_memory(size_t count) {
  return reinterpret_cast<T*>(buffers_.emplace_back(device_.allocate_shared(count * sizeof(T))).get());
}

Sequence::Sequence(const LoadedModel& loaded, bool overlap)
    : loaded_(loaded),
      model_(loaded.model()),
      device_(loaded.device()),
      overlap_(overlap),
      device_step_(reinterpret_cast<ops::Step*>(buffers_.emplace_back(device_.allocate(sizeof(ops::Step))).get())) {
  if (model_.ple) {
    const PleReader& reader = ple_.emplace(PleReader{model_.ple->hasher, *loaded.table()});
    if (overlap) stager_ = std::make_unique<Stager>(device_, reader);
  }
  const size_t rows = loaded.limits().rows;
  for (Lane& lane : lanes_) {
    lane.slot = {.step = make_shared_memory<ops::Step>(1),
                 .tokens = make_shared_memory<Token>(rows),
                 .ple_rows = model_.ple ? make_shared_memory<std::byte>(rows * model_.ple->token_bytes) : nullptr,
                 .ple_ready = make_shared_memory<ops::Flag>(1),
                 .mailbox = make_shared_memory<ops::Mailbox>(1)};
    const ops::Batch batch{device_step_, 1, ops::Phase::decode};
    ops::Program program = body_program(model_, lane.slot, batch, stager_ ? Feed::staged : Feed::sampled);
    append_sampling(program, model_, lane.slot, batch);
    lane.step = device_.record(program);
    ++graphs_recorded_;
  }
}

Sequence::~Sequence() {
  try {
    drain();
  } catch (const std::exception& error) {
    log::write(log::Level::debug, error.what());
  }
}

int Sequence::keep_prefix(std::span<const Token> prompt) {
  tokens_.resize(length_);
  const auto common = static_cast<int>(std::ranges::mismatch(tokens_, prompt).in1 - tokens_.begin());
  length_ = model_.recurrent && common < length_ ? 0 : common;
  committed_ = std::min(committed_, length_);
  tokens_.resize(length_);
  return length_;
}

void Sequence::append(std::span<const Token> tokens, const std::optional<ops::Sampling>& sampling) {
  const auto rows = static_cast<int>(tokens.size());
  // For a few rows, streaming the weights is quicker than tiling them.
  const ops::Phase phase = rows <= ops::kMaxStepRows ? ops::Phase::decode : ops::Phase::prefill;
  if (sampling) sampling_ = *sampling;
  ops::Program program = begin_known(tokens, phase);
  if (sampling) append_sampling(program, model_, lanes_.at(newest_).slot, {device_step_, rows, phase});
  // This frees the other slot for the next pass, and keeps a cancel from waiting behind many chunks.
  drain();
  device_.run(std::move(program));
  if (sampling) ++unreceived_;
}

void Sequence::step() {
  if (unreceived_ != (overlap_ ? 1 : 0)) fail("a decode step was queued out of turn");
  const Lane& previous = lanes_.at(newest_);
  const Lane& lane = begin_pass(1, ops::Phase::decode);
  if (ple_ && !stager_) ple_->read(tokens_, tokens_.size() - 1, lane.slot.ple_rows);
  if (stager_) {
    const auto recent = std::span(tokens_).last(std::min<size_t>(tokens_.size(), models::kMaxNgram));
    stager_->submit({{recent.begin(), recent.end()}, previous.slot.mailbox, previous.serial, lane.slot});
  }
  lane.step->launch();
  ++graph_launches_;
  ++queued_;
  ++unreceived_;
}

Token Sequence::receive() {
  constexpr std::chrono::milliseconds kGlance{100};
  const Lane& lane = lanes_.at((newest_ + unreceived_ - 1) % lanes_.size());
  ops::Wait wait{};
  while ((wait = device_.await(lane.slot.mailbox->flag, lane.serial, kGlance)) == ops::Wait::timed_out) device_.check();
  if (wait == ops::Wait::aborted) {
    device_.check();  // a device that fails aborts every wait; otherwise it was the staged input
    fail("a step did not get its PLE rows: {}", stager_->take_error().value_or("reading them took too long"));
  }
  --unreceived_;
  return tokens_.emplace_back(lane.slot.mailbox->tokens[0]);
}

bool Sequence::discard() {
  if (unreceived_ == 0) return false;
  --unreceived_;
  --length_;
  ++discarded_;
  return true;
}

void Sequence::drain() { device_.synchronize(); }

void Sequence::recover() {
  tokens_.clear();
  length_ = committed_ = unreceived_ = 0;
  drain();
  // The old worker may still be reading rows for a step that gave up on them.
  if (stager_ && ple_) stager_ = std::make_unique<Stager>(device_, *ple_);
}

std::vector<float> Sequence::evaluate(std::span<const Token> tokens, ops::Phase phase) {
  const auto rows = static_cast<int>(tokens.size());
  const size_t vocabulary = model_.vocabulary;
  std::vector<float> logits(rows * vocabulary);
  ops::Program program = begin_known(tokens, phase);
  for (int first = 0; first < rows; first += ops::kMaxStepRows) {
    const int count = std::min(ops::kMaxStepRows, rows - first);
    append_head(program, model_, device_step_, first, count);
    device_.run(std::exchange(program, {}));
    drain();
    device_.download(std::as_writable_bytes(std::span(logits).subspan(first * vocabulary, count * vocabulary)),
                     model_.logits);
  }
  return logits;
}

ops::Program Sequence::begin_known(std::span<const Token> tokens, ops::Phase phase) {
  const auto rows = static_cast<int>(tokens.size());
  const int first = length_;
  const Slot& slot = begin_pass(rows, phase).slot;
  tokens_.resize(first);
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  std::ranges::copy(tokens, slot.tokens);
  if (ple_) ple_->read(tokens_, first, slot.ple_rows);
  return body_program(model_, slot, {device_step_, rows, phase}, Feed::known);
}

Sequence::Lane& Sequence::begin_pass(int rows, ops::Phase phase) {
  const models::Limits& limits = loaded_.limits();
  if (rows < 1 || rows > (phase == ops::Phase::decode ? ops::kMaxStepRows : limits.rows) ||
      rows > limits.context - length_) {
    fail("a pass of {} rows at position {} is beyond what was reserved", rows, length_);
  }
  const std::uint32_t serial = next_serial(lanes_.at(newest_).serial);
  newest_ = (newest_ + 1) % lanes_.size();
  Lane& lane = lanes_.at(newest_);
  lane.serial = serial;
  *lane.slot.step = {.serial = serial,
                     .position = length_,
                     .rows = rows,
                     .committed = committed_,
                     .acknowledged = length_,
                     .sampling = sampling_};
  committed_ = phase == ops::Phase::prefill ? length_ + rows : length_;
  length_ += rows;
  return lane;
}

}  // namespace headway::engine
