// Turns each op that multiplies by weights into jobs.
#include <algorithm>
#include <vector>

#include "cuda/decode/job.h"

namespace headway::cuda::decode {

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Project& op) {
  std::vector<ops::Projection> projections = op.projections;  // small ones first, which warps then make up for
  std::ranges::stable_sort(projections, {}, [](const auto& each) { return each.weights.bytes(); });
  std::vector<ops::Matrix> matrices;
  for (const ops::Projection& projection : projections) matrices.push_back(projection.weights);
  Needs needs{.rows = batch.rows, .width = op.input.width, .norm = op.input.norm};
  const int blocks = blocks_for(launcher.card, matrices, needs);

  Job job{.float_blocks = float_blocks_for(launcher.card, matrices, needs, blocks),
          .input = op.input,
          .is_transparent = launcher.is_before_product()};
  ProjectStage stage{static_cast<int>(matrices.size())};
  std::vector<Portion> portions;
  for (int i = 0; i < stage.count; ++i) {
    job.cuts[i] = cut(matrices[i], op.input.width);
    stage.outs[i] = projections[i].out;
    const int sharers = job.cuts[i].is_float && job.float_blocks > 0 ? job.float_blocks : blocks - job.float_blocks;
    portions.push_back({job.cuts[i], ceil_div(matrices[i].rows, sharers)});
  }
  job.stage = stage;
  needs.portions = portions;
  queue_job(launcher, blocks, needs, job);
}

void launch(Launcher& launcher, const ops::Batch& batch, const ops::ProjectAdd& op) {
  Needs needs{.rows = batch.rows, .width = op.input.width, .norm = op.input.norm};
  const int blocks = blocks_for(launcher.card, {&op.weights, 1}, needs);
  const Portion portion{cut(op.weights, op.input.width), ceil_div(op.weights.rows, blocks)};
  needs.portions = {&portion, 1};
  queue_job(launcher, blocks, needs,
            {.input = op.input,
             .rounded = launcher.wake().rounded,
             .is_transparent = launcher.is_before_product(),
             .stage = ProjectAddStage{op.residual},
             .cuts = {portion.cut}});
}

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Mix& op) {
  constexpr int kTermExtras = 8;
  const Card& card = launcher.card;
  const int term_width = op.down.rows + kTermExtras;
  const MixStage stage{op, launcher.scratch<float>(static_cast<size_t>(batch.rows) * op.streams * term_width),
                       term_width};

  const bool injects = op.inject.data != nullptr;
  const Cut down = cut(op.down, op.width);
  Cut inject = cut(injects ? op.inject : op.down, op.width);
  if (!injects) inject.rows = 0;
  const int pairs = ceil_div(down.rows + inject.rows, 2);
  const int stream_blocks = std::max(ceil_div(pairs, kMaxRuns), card.multiprocessors / op.streams);
  const Portion readers[] = {{down, 2, ceil_div(pairs, stream_blocks)},
                             {inject, 2, down.format == inject.format ? 0 : ceil_div(inject.rows, 2)}};
  queue_job(launcher, stream_blocks * op.streams,
            {.rows = batch.rows, .width = op.width, .portions = readers, .norm = op.norm},
            {.input = {op.residual, op.width, op.norm},
             .is_transparent = true,
             .slices = op.streams,
             .stage = MixDownStage{stage},
             .cuts = {down, inject}});

  // A thread for each stream of each output.
  constexpr int kMaxOutputs = kThreads / kColumnLanes;
  const int blocks =
      std::max(blocks_for(card, {&op.up, 1}, {.rows = 1, .width = op.up.cols}), ceil_div(op.width, kMaxOutputs));
  const Portion up{cut(op.up, op.up.cols), ceil_div(op.width, blocks), op.streams};
  const int max_tile = std::min(kMaxOutputs / up.rows, ops::kMaxStepRows);
  queue_job(launcher, blocks,
            {.rows = batch.rows,
             .max_tile = max_tile,
             .width = op.up.cols,
             .portions = {&up, 1},
             .kept = up.rows * kColumnLanes},
            {.is_transparent = launcher.is_before_product(), .stage = MixUpStage{stage}, .cuts = {up.cut}});
}

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Experts& op) {
  const bool has_shared = op.shared_down.data != nullptr;
  const ops::Matrix& down = op.down.first;
  const Routing routing{op.logits, op.count, op.used, batch};
  ExpertStage stage{.op = op, .routed_start = has_shared ? round_up(op.shared_down.cols, kMaxUnitValues) : 0};
  stage.hidden_width = stage.routed_start + op.used * down.cols;
  stage.hidden = launcher.scratch<float>(static_cast<size_t>(batch.rows) * stage.hidden_width);

  // Only the rows of one sequence choose the same experts often enough to share blocks.
  const int tiles = ceil_div(batch.rows, std::min(batch.part_rows(), kMaxRoutedRows));
  const int tile = ceil_div(batch.rows, tiles);
  const int choices = tile * op.used;
  std::vector<ops::Matrix> matrices(choices, op.gate.first);
  matrices.insert(matrices.end(), choices, op.up.first);
  int blocks = blocks_for(launcher.card, matrices, {.rows = tile, .width = op.input.width, .routes = true}, tiles);
  if (tile == 1 && blocks % op.used <= blocks / 32)
    blocks -= blocks % op.used;  // so that none has the odd ends of two experts
  blocks = std::max(
      {blocks, ceil_div(stage.routed_start, kMaxSharedColumns / tile), ceil_div(choices, kMaxBlockExperts / 2)});
  int share = ceil_div(choices * down.cols, blocks) + 2;  // for its ends
  const Portion widening[] = {{cut(op.gate.first, op.input.width), share}, {cut(op.up.first, op.input.width), share}};
  queue_job(launcher, blocks,
            {.rows = batch.rows,
             .max_tile = tile,
             .width = op.input.width,
             .portions = widening,
             .norm = op.input.norm,
             .routes = true,
             .starts_late = true},
            {.routing = routing,
             .copiers_left = op.arrival != nullptr ? &op.arrival->gate_and_up : nullptr,
             .stage = GateUpStage{stage},
             .cuts = {widening[0].cut, widening[1].cut}});

  const ops::Matrix& shared = has_shared ? op.shared_down : down;
  matrices.assign(op.used, down);
  if (has_shared) matrices.push_back(shared);
  blocks = blocks_for(launcher.card, matrices, {.rows = 1, .width = stage.hidden_width, .routes = true}, batch.rows);
  share = ceil_div(down.rows, blocks);
  const Portion narrowing[] = {{cut(down, down.cols), share, op.used},
                               {cut(shared, shared.cols), share, has_shared ? 1 : 0}};
  queue_job(launcher, blocks,
            {.rows = batch.rows, .max_tile = 1, .width = stage.hidden_width, .portions = narrowing, .routes = true},
            {.routing = routing,
             .input = {stage.hidden, stage.hidden_width},
             .copiers_left = op.arrival != nullptr ? &op.arrival->down : nullptr,
             .is_transparent = launcher.is_before_product(),
             .stage = DownStage{stage},
             .cuts = {narrowing[0].cut, narrowing[1].cut}});
}

}  // namespace headway::cuda::decode
