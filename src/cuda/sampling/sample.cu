// Sampling in three kernels. `survey` adjusts the logits and sums up each group, `find_floor` turns the settings into
// the lowest rank that stays, and `draw` holds the race among those that do and posts the winners. In the first two,
// further blocks work on the raw logits beside them, so a report takes no time of its own.

#include <cuda/ptx>

#include <cfloat>

#include "cuda/sampling/adjustments.cuh"
#include "cuda/sampling/ranking.cuh"

namespace headway::cuda {
namespace {

constexpr int kDrawThreads = 512;

/// How many tokens top-p tries first when there is no top-k. Most nuclei are smaller.
constexpr unsigned kLikelyNucleus = 256;

/// What is known of a group of logits without reading them again.
struct alignas(8) Summary {
  float leader = kAbsent;
  float mass = 0;  // Σ exp(logit − leader)

  /// Σ exp(logit − best), for a `best` not below the leader. Logits that are absent or −∞ add nothing.
  __device__ __forceinline__ float mass_under(float best) const {
    return mass * __expf(fmaxf(leader, -INFINITY) - fmaxf(best, -FLT_MAX));
  }

  __device__ __forceinline__ void add(float4 quad) {
    const float best = fmaxf(leader, largest(quad));
    mass = mass_under(best);
    leader = best;
    for (const float logit : {quad.x, quad.y, quad.z, quad.w}) mass += Summary{logit, 1}.mass_under(best);
  }
};

struct Race {
  Rank floor;
  Rank winner;  // by score
  float best;   // logit
  float mass;   // Σ exp(logit − best), if a guess is to be rated
};

struct Work {
  ops::Sample op;
  ops::Batch batch;
  int quads;
  float4* logits;   // [2][rows][quads], adjusted and then raw, with NaN made −∞
  Summary* groups;  // [2][rows][kRankingThreads]
  Race* races;      // [rows]
  unsigned* finished_blocks;

  __device__ __forceinline__ ops::Sampler sampler(int row) const { return op.sampler_of(batch.part_of(row).sequence); }
  __device__ __forceinline__ const float* given_logits(int row) const {
    return op.logits + static_cast<size_t>(row) * op.vocabulary;
  }
  __device__ __forceinline__ float4* row_logits(int row, bool raw = false) const {
    return logits + static_cast<size_t>(raw ? batch.rows + row : row) * quads;
  }
  __device__ __forceinline__ Summary* row_groups(int row, bool raw) const {
    return groups + (raw ? batch.rows + row : row) * kRankingThreads;
  }
};

/// Whether only the first token can win. An infinite best logit leaves no softmax to draw from.
__device__ __forceinline__ bool is_greedy(const ops::Sampling& sampling, float best) {
  return !(sampling.temperature > 0) || sampling.min_p > 1 || !isfinite(best);
}

__global__ void __launch_bounds__(kSurveyGroups* kWarp) survey(const Work work) {
  __shared__ float2 parts[kSurveyGroups][kWarp];
  const int row = static_cast<int>(blockIdx.y);
  const bool raw = blockIdx.z == 1;
  const unsigned lane = threadIdx.x % kWarp;
  const int first_group = static_cast<int>(blockIdx.x) * kSurveyGroups;
  const ops::Sampler sampler = work.sampler(row);
  auto* const host_logits = reinterpret_cast<float4*>(raw && work.batch.ends_part(row) ? sampler.host_logits : nullptr);
  Adjustments adjustments;
  if (!raw) {
    adjustments.gather(sampler, work.op.texts.of(work.batch.part_of(row).sequence),
                       ops::sampled_position(work.batch, row), work.quads);
  }
  const bool lacks_mask =
      !raw && sampler.is_masked && !Adjustments::ban(work.op.masks, row, work.op.vocabulary, *work.batch.step);
  wait_for_inputs();
  if (lacks_mask) work.batch.step->poisoned = 1;
  if (raw && sampler.likeliest < 0 && host_logits == nullptr) return;

  const float* logits = work.given_logits(row);
  const auto read = [&](int quad, float (&values)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = logits[min(4 * quad + i, work.op.vocabulary - 1)];
  };
  const auto clean = [&](float logit, Token token) {
    return token < work.op.vocabulary ? fmaxf(adjustments.apply(logit, token), -INFINITY) : kAbsent;
  };

  constexpr int kStride = kWarp * kRankingThreads;
  constexpr int kBatch = 2;  // reads in flight; enough for 262,144 tokens in one round
  const int member = static_cast<int>(threadIdx.x / kSurveyGroups);
  const int group = static_cast<int>(threadIdx.x % kSurveyGroups);
  Summary summary;
  for (int first = member * kRankingThreads + first_group + group; first < work.quads; first += kBatch * kStride) {
    float values[kBatch][4];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) read(first + i * kStride, values[i]);
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int quad = first + i * kStride;
      const float4 cleaned = {clean(values[i][0], 4 * quad), clean(values[i][1], 4 * quad + 1),
                              clean(values[i][2], 4 * quad + 2), clean(values[i][3], 4 * quad + 3)};
      if (quad < work.quads) work.row_logits(row, raw)[quad] = cleaned;
      if (quad < work.quads && host_logits != nullptr) host_logits[quad] = cleaned;
      summary.add(cleaned);
    }
  }
  parts[group][member] = {summary.leader, summary.mass};
  __syncthreads();
  const unsigned warp = threadIdx.x / kWarp;
  const Summary part = {parts[warp][lane].x, parts[warp][lane].y};
  const float leader = warp_max(part.leader);
  const float mass = warp_sum(part.mass_under(leader));
  if (lane == 0) work.row_groups(row, raw)[first_group + warp] = {leader, mass};
}

__device__ __forceinline__ float block_max(float value) {
  __shared__ unsigned partials[kRankingThreads / kWarp];
  const unsigned key = __reduce_max_sync(kWholeWarp, sort_key(value));
  if (threadIdx.x % kWarp == 0) partials[threadIdx.x / kWarp] = key;
  __syncthreads();
  return from_sort_key(__reduce_max_sync(kWholeWarp, partials[threadIdx.x % kWarp]));
}

/// Σ exp(logit − best). It is summed in fixed point, since a shortlist is in no fixed order.
__device__ __forceinline__ float total_mass(const Contenders& contenders, float best) {
  __shared__ unsigned long long partials[kRankingThreads / kWarp];
  const auto warp_total = [](unsigned long long value) {
#pragma unroll
    for (int distance = kWarp / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
    return value;
  };
  constexpr float kUnit = 0x1p40F;
  unsigned long long sum = 0;
  contenders(0, [&](Rank rank) { sum += __float2ull_rn(__expf(value_of(rank) - best) * kUnit); });
  sum = warp_total(sum);
  if (threadIdx.x % kWarp == 0) partials[threadIdx.x / kWarp] = sum;
  __syncthreads();
  return static_cast<float>(warp_total(partials[threadIdx.x % kWarp])) / kUnit;
}

/// The lowest rank that top-k and top-p leave. `group` is this thread's.
__device__ __forceinline__ Rank truncate(const Work& work, const ops::Sampling& sampling, Summary group, float best,
                                         RankingMemory& memory) {
  __shared__ float partials[kRankingThreads / kWarp];
  const bool has_top_k = sampling.top_k > 0;
  const bool has_top_p = sampling.top_p < 1;
  if (!has_top_k && !has_top_p) return 0;

  const Contenders all(memory, work.row_logits(static_cast<int>(blockIdx.x)), work.quads);
  Contenders contenders = all;
  contenders.shortlist(group.leader, has_top_k ? sampling.top_k : kLikelyNucleus);
  if (has_top_k) contenders.keep_best(sampling.top_k);
  if (!has_top_p) return contenders.floor();

  constexpr float kWhole = 0x1p31F;
  const float scale = kWhole / (has_top_k ? total_mass(contenders, best) : block_sum(group.mass_under(best), partials));
  const auto probability = [&](Rank rank) { return __float2uint_rn(__expf(value_of(rank) - best) * scale); };
  const unsigned target = max(1U, __float2uint_ru(sampling.top_p * kWhole));
  const Rank cut = contenders.cut(probability, target);
  if (cut != 0 || has_top_k) return max(cut, contenders.floor());
  return find_cut(memory, all, probability, target);
}

__device__ __forceinline__ void write_report(const Work& work, int likeliest, Summary group, float best,
                                             RankingMemory& memory) {
  __shared__ float partials[kRankingThreads / kWarp];
  __shared__ int listed;
  ops::Report& report = work.op.mailbox->reports[blockIdx.x];
  if (threadIdx.x == 0) listed = 0;
  const float mass = block_sum(group.mass_under(best), partials);
  if (threadIdx.x == 0) report.log_total = best + logf(mass);
  if (likeliest == 0) return;

  Contenders contenders(memory, work.row_logits(static_cast<int>(blockIdx.x), /*raw=*/true), work.quads);
  contenders.shortlist(group.leader, likeliest);
  contenders.keep_best(likeliest);
  contenders(0, [&](Rank rank) { report.likeliest[atomicAdd(&listed, 1)] = {index_of(rank), value_of(rank)}; });
}

__global__ void __launch_bounds__(kRankingThreads) find_floor(const Work work) {
  __shared__ RankingMemory memory;
  __shared__ float partials[kRankingThreads / kWarp];
  const int row = static_cast<int>(blockIdx.x);
  const bool raw = blockIdx.y == 1;
  const ops::Sampling sampling = work.sampler(row).sampling;
  const int likeliest = work.sampler(row).likeliest;
  wait_for_inputs();
  if (raw && likeliest < 0) return;
  const Summary group = work.row_groups(row, raw)[threadIdx.x];
  const float best = block_max(group.leader);
  if (raw) return write_report(work, likeliest, group, best, memory);

  const float mass = work.op.guess.least_probability > 0 ? block_sum(group.mass_under(best), partials) : 0;
  Rank floor = floor_of(best);
  if (!is_greedy(sampling, best)) {
    floor = truncate(work, sampling, group, best, memory);
    if (sampling.min_p > 0) floor = max(floor, floor_of(best + logf(sampling.min_p)));
  }
  if (threadIdx.x == 0) work.races[blockIdx.x] = {floor, 0, best, mass};
  if (threadIdx.x == 0 && blockIdx.x == 0) *work.finished_blocks = 0;
}

/// Returns whether `row` is the last of its part that counts, and if so posts what became of the drafts. Bit r of
/// `confirmed` says whether row r picked the draft that follows it.
__device__ __forceinline__ bool verify(const Work& work, int row, unsigned confirmed) {
  const ops::Batch& batch = work.batch;
  const int part = row / batch.part_rows();
  const int first = part * batch.part_rows();
  const int drafted = batch.part_rows() - 1 - batch.part_of(row).dropped;
  const int accepted = min(drafted, __ffs(static_cast<int>(~confirmed >> first)) - 1);
  if (row != first + accepted) return false;
  work.op.mailbox->verified[part] = {drafted, accepted};
  work.op.cursors[batch.part_of(row).sequence] = ops::sampled_position(batch, row);
  return true;
}

/// One warp hands the winners to the next step and to the host.
__device__ __forceinline__ void post(const Work& work) {
  const ops::Batch& batch = work.batch;
  const ops::Guess& guess = work.op.guess;
  ops::Mailbox& mailbox = *work.op.mailbox;
  const std::uint32_t flag = ops::verdict(*batch.step);
  const ops::Usage usage = batch.step->usage;
  const bool has_row = static_cast<int>(threadIdx.x) < batch.rows;
  const int row = has_row ? static_cast<int>(threadIdx.x) : 0;
  const bool verifies = work.op.cursors != nullptr;
  const bool reports = work.sampler(row).likeliest >= 0;
  Token* const next = work.op.texts.of(batch.part_of(row).sequence) + ops::sampled_position(batch, row);
  const Race& race = work.races[row];
  const Rank winner = __ldcg(&race.winner);
  const Token token = winner == 0 ? 0 : index_of(winner);
  const unsigned confirmed = __ballot_sync(kWholeWarp, verifies && has_row && *next == token);
  if (has_row) {
    mailbox.tokens[row] = token;
    if (verifies ? verify(work, row, confirmed) : batch.ends_part(row)) *next = token;
    if (reports) mailbox.reports[row].chosen = fmaxf(work.given_logits(row)[token], -INFINITY);
    if (guess.least_probability > 0) {
      const float logit = reinterpret_cast<const float*>(work.row_logits(row))[token];
      guess.rate(row, __expf(logit - race.best) / race.mass);
    }
  }
  if (threadIdx.x == 0 && guess.is_on()) guess.hand_over(*batch.step);
  if (threadIdx.x == 0) {
    mailbox.usage = usage;
    mailbox.ended = ::cuda::ptx::get_sreg_globaltimer();
  }
  __syncwarp();
  if (threadIdx.x == 0) {
    asm volatile("st.release.sys.u32 [%0], %1;" ::"l"(&mailbox.flag.value), "r"(flag) : "memory");
  }
}

/// A thread for each quad of logits. The block that finishes last posts the winners.
__global__ void __launch_bounds__(kDrawThreads) draw(const Work work) {
  const int row = static_cast<int>(blockIdx.y);
  const int index = static_cast<int>(blockIdx.x * kDrawThreads + threadIdx.x);
  const float4 quad = index < work.quads ? work.row_logits(row)[index] : float4{kAbsent, kAbsent, kAbsent, kAbsent};
  const ops::Sampling sampling = work.sampler(row).sampling;
  const int position = ops::sampled_position(work.batch, row);
  wait_for_inputs();

  Race& race = work.races[row];
  const float best = race.best;
  Rank winner = 0;
  visit_quad(quad, index, race.floor, [&](Rank rank) {
    float score = 0;
    if (!is_greedy(sampling, best)) {
      const float uniform = ops::uniform_draw(sampling.seed, position, index_of(rank));
      score = (value_of(rank) - best) / sampling.temperature - logf(-logf(uniform));
    }
    winner = max(winner, rank_of(score, index_of(rank)));
  });
  const auto key = static_cast<unsigned>(winner >> 32);
  const bool leads_warp = key == __reduce_max_sync(kWholeWarp, key);
  if (winner != 0 && leads_warp) atomicMax(&race.winner, winner);

  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  unsigned finished = 0;
  if (threadIdx.x == 0) {
    asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;" : "=r"(finished) : "l"(work.finished_blocks) : "memory");
  }
  __syncwarp();
  if (__shfl_sync(kWholeWarp, finished, 0) + 1 == gridDim.x * gridDim.y) post(work);
}

}  // namespace

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Sample& op) {
  const int quads = ceil_div(op.vocabulary, 4);
  const auto rows = static_cast<size_t>(batch.rows);
  const Work work{.op = op,
                  .batch = batch,
                  .quads = quads,
                  .logits = launcher.scratch<float4>(2 * rows * quads),
                  .groups = launcher.scratch<Summary>(2 * rows * kRankingThreads),
                  .races = launcher.scratch<Race>(rows),
                  .finished_blocks = launcher.scratch<unsigned>(1)};
  const int kinds = op.guess.is_on() ? 1 : 2;  // of logits: adjusted, and raw
  queue(launcher, survey,
        {dim3(kRankingThreads / kSurveyGroups, batch.rows, kinds), kSurveyGroups * kWarp, Adjustments::bytes(quads)},
        work);
  queue(launcher, find_floor, {dim3(batch.rows, kinds), kRankingThreads}, work);
  queue(launcher, draw, {dim3(ceil_div(quads, kDrawThreads), batch.rows), kDrawThreads}, work);
}

}  // namespace headway::cuda
