#include "engine/prefiller.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/programs.h"

namespace headway::engine {
namespace {

/// Between two decode steps, a prompt gets as much work as a whole pass of this many rows is.
constexpr int kRowsBetweenSteps = 256;

}  // namespace

Prefiller::Prefiller(const LoadedModel& loaded, int ubatch)
    : loaded_(loaded),
      device_(loaded.device()),
      model_(loaded.model()),
      ubatch_(ubatch),
      copies_experts_(loaded.expert_cache() != nullptr),
      ple_(PleReader::of(loaded)),
      device_step_(device_.allocate(sizeof(ops::Step))) {
  const size_t sampler_bytes = sizeof(ops::Sampler) + model_.vocabulary * sizeof(ops::Scored);
  for (int i = 0; i < 2; ++i) lanes_.emplace_back(device_, model_, loaded.limits().rows, sampler_bytes);
}

int Prefiller::chunk_rows(const Stream& stream) const {
  const int left = stream.stretch_left();
  if (left > ubatch_ || left < stream.prompt_left()) return std::min(left, ubatch_);
  // Layers without state are needed for the last token alone, which then gets a pass of its own.
  return model_.stateful_layers < model_.layers && left > ops::kMaxStepRows ? left - 1 : left;
}

int Prefiller::slice_layers(const ops::Batch& batch) const {
  const int layers = std::max(1, model_.layers * kRowsBetweenSteps / batch.rows);
  // Copying a layer's experts takes long however few the rows, and hides only behind another layer of the same slice.
  return copies_experts_ && batch.phase == ops::Phase::prefill ? std::clamp(layers, 2, 4) : layers;
}

void Prefiller::read(std::shared_ptr<Stream> stream) {
  const Sequence& sequence = stream->sequence();
  const int rows = chunk_rows(*stream);
  // For a few rows, streaming the weights is quicker than tiling them.
  const ops::Phase phase = rows <= ops::kMaxStepRows ? ops::Phase::decode : ops::Phase::prefill;
  Lane& lane = lanes_[current_ && current_->lane == &lanes_.front() ? 1 : 0];
  std::future<void> reading;
  if (ple_) {
    Stretch stretch{sequence.with_lead(sequence.length(), sequence.length() + rows), static_cast<size_t>(rows)};
    reading = std::async(std::launch::async, [ple = *ple_, stretch = std::move(stretch), out = lane.slot().ple_rows] {
      ple.read({&stretch, 1}, out);
    });
  }
  const ops::Batch batch{reinterpret_cast<ops::Step*>(device_step_.get()), rows, phase};
  next_ = {std::move(stream), &lane, batch, std::move(reading)};
}

bool Prefiller::await_rows(std::chrono::milliseconds patience) const {
  return next_ && (!next_->reading.valid() || next_->reading.wait_for(patience) == std::future_status::ready);
}

void Prefiller::drop(const Stream& stream) {
  if (next_ && next_->stream.get() == &stream) next_->stream.reset();
}

bool Prefiller::promote() {
  if (!next_ || current_ || !await_rows({})) return false;
  Chunk chunk = std::move(*next_);
  next_.reset();
  if (!chunk.stream) return true;
  if (chunk.reading.valid()) chunk.reading.get();
  fill_lane(chunk);
  current_ = std::move(chunk);
  return true;
}

void Prefiller::fill_lane(Chunk& chunk) const {
  Stream& stream = *chunk.stream;
  Lane& lane = *chunk.lane;
  lane.begin();
  lane.add_part(stream.sequence(), chunk.batch.rows, chunk.batch.phase);
  stream.add_chunk(chunk.batch.rows);
  chunk.completes = stream.prompt_left() == 0;
  chunk.samples = chunk.completes && stream.wants_tokens();
  chunk.layers = chunk.samples ? model_.layers : model_.stateful_layers;
  if (!chunk.samples) return;
  const size_t index = stream.sequence().index();
  ops::Scored* biases = model_.biases + index * model_.vocabulary;
  lane.post(biases, stream.biases());
  lane.post<ops::Sampler>(model_.samplers + index, std::array{stream.sampler(biases)});
  if (!stream.guidance()) return;
  stream.guidance()->write_first_mask(lane.slot().mask(0));
  device_.raise(*lane.slot().masks_ready, lane.serial());
}

std::optional<Prefiller::Queued> Prefiller::queue(bool yields) {
  if (!current_) return std::nullopt;
  Chunk& chunk = *current_;
  const Pass pass{
      .model = model_, .slot = chunk.lane->slot(), .batch = chunk.batch, .is_cramped = loaded_.is_head_cramped()};
  const int first = chunk.queued_layers;
  const int layers = yields ? slice_layers(chunk.batch) : model_.layers;
  chunk.queued_layers = std::min(chunk.layers, first + layers);

  ops::Program program = first == 0 ? chunk.lane->posts() : ops::Program{};
  pass.append_layers(program, first, chunk.queued_layers);
  const bool is_whole = chunk.queued_layers == chunk.layers;
  if (is_whole && chunk.samples) pass.append_sampling(program);
  if (is_whole && !chunk.samples) program.push_back({chunk.batch, ops::Signal{&pass.slot.mailbox->flag}});
  device_.run(std::move(program));
  if (!is_whole) return std::nullopt;
  return Queued{*chunk.lane, chunk.completes ? chunk.stream : nullptr};
}

void Prefiller::clear() {
  current_.reset();
  next_.reset();
}

}  // namespace headway::engine
