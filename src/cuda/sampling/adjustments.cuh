#pragma once

#include "cuda/flags.cuh"
#include "cuda/sampling/ranking.cuh"

namespace headway::cuda {

/// Groups of logits (see Contenders) that one block surveys, with as many warps.
inline constexpr int kSurveyGroups = 8;

/// The biases and penalties of the tokens that this block surveys, in its dynamic shared memory. They do not depend on
/// the logits, so they are gathered while the head is still running.
class Adjustments {
 public:
  static size_t bytes(int quads) { return entries(quads) * sizeof(Entry); }

  /// The whole block calls this. The text has `length` tokens.
  __device__ __forceinline__ void gather(const ops::Sampler& sampler, const Token* text, int length, int quads) {
    penalties_ = sampler.sampling.penalties;
    const int window = penalties_.are_neutral() ? 0 : min(penalties_.window, length);
    any_ = window > 0 || sampler.bias_count > 0 || sampler.is_masked;
    if (!any_) return;
    for (int i = threadIdx.x; i < entries(quads); i += kThreads) table()[i] = {};
    __syncthreads();
    for (int i = threadIdx.x; i < sampler.bias_count; i += kThreads) {
      const ops::Scored bias = sampler.biases[i];
      if (is_own(bias.token)) entry(bias.token).bias = bias.value;
    }
#pragma unroll 4
    for (int i = length - window + threadIdx.x; i < length; i += kThreads) {
      const Token token = text[i];
      if (is_own(token)) atomicAdd(&entry(token).count, 1);
    }
    __syncthreads();
  }

  /// Bans the tokens that the mask of `row` lacks, and returns whether it came. The whole block calls this, after
  /// `gather` for a masked sampler.
  __device__ __forceinline__ static bool ban(const ops::Masks& masks, int row, int vocabulary, ops::Step& step) {
    static_assert(kRun == 32, "a run is one word of the mask");
    if (__syncthreads_or(threadIdx.x == 0 &&
                         !await_together(*masks.flag, step.serial, masks.patience, step.masks_relay)))
      return false;
    const unsigned words = ceil_div<unsigned>(vocabulary, kRun);
    const std::uint32_t* mask = masks.bits + static_cast<size_t>(row) * words;
    constexpr unsigned kRoundWords = kRound / kRun;
    for (unsigned word = threadIdx.x * kRoundWords + blockIdx.x; word < words; word += kThreads * kRoundWords) {
      const std::uint32_t bits = __ldcv(mask + word);
      for (unsigned bit = 0; bit < kRun; ++bit) {
        if ((bits >> bit & 1) == 0) entry(word * kRun + bit).bias = -INFINITY;
      }
    }
    __syncthreads();
    return true;
  }

  [[nodiscard]] __device__ __forceinline__ float apply(float logit, Token token) const {
    if (!any_) return logit;
    const Entry own = entry(token);
    return penalties_.apply(logit + own.bias, own.count);
  }

 private:
  struct alignas(8) Entry {
    float bias;
    int count;
  };

  static constexpr int kThreads = kSurveyGroups * kWarp;
  // Of every kRound tokens, a block has kRun neighbours.
  static constexpr unsigned kRound = 4 * kRankingThreads;
  static constexpr unsigned kRun = 4 * kSurveyGroups;

  HEADWAY_PORTABLE static int entries(int quads) { return ceil_div(quads, kRankingThreads) * kRun; }
  __device__ __forceinline__ static bool is_own(unsigned token) { return token % kRound / kRun == blockIdx.x; }
  __device__ __forceinline__ static Entry* table() {
    extern __shared__ uint2 adjustment_memory[];
    return reinterpret_cast<Entry*>(adjustment_memory);
  }
  __device__ __forceinline__ static Entry& entry(unsigned token) {
    return table()[token / kRound * kRun + token % kRun];
  }

  ops::Penalties penalties_;
  bool any_ = false;
};

}  // namespace headway::cuda
