#pragma once

// Hopper's tensor-core products, which four warps make together, with the right operand in shared memory. Each warp has
// 16 rows of the left operand and of the sums, in the fragments of tensor_core.cuh.

#include "cuda/tensor_core.cuh"

namespace headway::cuda::warp_group {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kExists = true;
#else
inline constexpr bool kExists = false;
#endif

inline constexpr int kWarps = 4;
inline constexpr int kTileAlignment = 1024;

/// A matrix of 16-bit numbers, as products want it in shared memory. It lies in panels of 64 columns,
/// and in each a row's 16-byte chunks are swizzled, so that neither a row nor a column meets itself in a bank.
template <int Rows, int Columns>
struct alignas(16) Tile {
  static constexpr int kPanel = 64;
  static_assert(Rows % 8 == 0 && Columns % kPanel == 0);

  std::uint16_t values[Rows * Columns];

  __device__ __forceinline__ static unsigned place(unsigned row, unsigned column) {
    return (column / kPanel * Rows + row) * kPanel + (column % kPanel ^ row % 8 * 8);
  }
  __device__ __forceinline__ std::uint16_t* at(unsigned row, unsigned column) { return values + place(row, column); }
  [[nodiscard]] __device__ __forceinline__ const std::uint16_t* at(unsigned row, unsigned column) const {
    return values + place(row, column);
  }

  /// Describes to `multiply_add` what begins there. `row` is a multiple of 8, and the tile is aligned to
  /// kTileAlignment.
  [[nodiscard]] __device__ __forceinline__ std::uint64_t from(unsigned row, unsigned column) const {
    constexpr std::uint32_t kPanelChunks = Rows * kPanel / 8;
    constexpr std::uint32_t kEightRowsChunks = kPanel;
    constexpr std::uint32_t kSwizzled = 1U << 30;
    const std::uint32_t start = shared_address(values) / 16 % (1 << 14) | kPanelChunks << 16;
    std::uint64_t both;  // a sum of 64 bits would take twice the instructions
    asm("mov.b64 %0, {%1, %2};"
        : "=l"(both)
        : "r"(start + (row * kPanel + place(0, column)) / 8), "n"(kEightRowsChunks | kSwizzled));
    return both;
  }
};

/// Whether a tile holds the right operand as it is, with a row for each term, or its transpose.
enum class Right : std::uint8_t { transposed, plain };

/// Lets products see what this thread has put in shared memory, once the block has synchronised.
__device__ __forceinline__ void publish() {
  if constexpr (kExists) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Products are started between `begin` and `commit`, and nothing else may touch their registers until `wait` returns.
__device__ __forceinline__ void begin() {
  if constexpr (kExists) asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
__device__ __forceinline__ void commit() {
  if constexpr (kExists) asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
/// Waits for all but the newest `Pending` commits.
template <int Pending>
__device__ __forceinline__ void wait() {
  if constexpr (kExists) asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving a use of the sums to in between. It goes before `begin` and after `wait`.
template <int Eights>
__device__ __forceinline__ void pin(float (*sums)[4]) {
#pragma unroll
  for (int i = 0; i < 4 * Eights; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4]));
}

/// Commits the products that have been started, and waits for their sums.
template <int Eights>
__device__ __forceinline__ void end(float (*sums)[4]) {
  commit();
  wait<0>();
  pin<Eights>(sums);
}

#define HEADWAY_EIGHT(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define HEADWAY_SUMS(i) HEADWAY_EIGHT(i), HEADWAY_EIGHT((i) + 1), HEADWAY_EIGHT((i) + 2), HEADWAY_EIGHT((i) + 3)

#define HEADWAY_TYPED(shape, types, operands, ...)                                    \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" shape "k16.f32" types " " operands \
               : __VA_ARGS__                                                          \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right), "n"(static_cast<int>(Way)))
#define HEADWAY_PRODUCT(shape, operands, ...)                  \
  if constexpr (Bfloats) {                                     \
    HEADWAY_TYPED(shape, ".bf16.bf16", operands, __VA_ARGS__); \
  } else                                                       \
    HEADWAY_TYPED(shape, ".f16.f16", operands, __VA_ARGS__)

/// sums += left · right, for `Eights` times eight columns.
template <int Eights, Right Way = Right::transposed, bool Bfloats = false>
__device__ __forceinline__ void multiply_add(float (*sums)[4], const std::uint32_t (&left)[4], std::uint64_t right) {
  if constexpr (Eights == 4) {
    HEADWAY_PRODUCT("32",
                    "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15},"
                    "{%16,%17,%18,%19}, %20, 1, 1, 1, %21;",
                    HEADWAY_SUMS(0));
  } else if constexpr (Eights == 8) {
    HEADWAY_PRODUCT("64",
                    "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,"
                    "%26,%27,%28,%29,%30,%31},"
                    "{%32,%33,%34,%35}, %36, 1, 1, 1, %37;",
                    HEADWAY_SUMS(0), HEADWAY_SUMS(4));
  } else if constexpr (Eights == 12) {
    HEADWAY_PRODUCT("96",
                    "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,"
                    "%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47},"
                    "{%48,%49,%50,%51}, %52, 1, 1, 1, %53;",
                    HEADWAY_SUMS(0), HEADWAY_SUMS(4), HEADWAY_SUMS(8));
  } else {
    static_assert(Eights == 16);
    HEADWAY_PRODUCT("128",
                    "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,"
                    "%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,"
                    "%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63},"
                    "{%64,%65,%66,%67}, %68, 1, 1, 1, %69;",
                    HEADWAY_SUMS(0), HEADWAY_SUMS(4), HEADWAY_SUMS(8), HEADWAY_SUMS(12));
  }
}

/// sums += left · rightᵀ, for 64 columns of halves, with both in shared memory. An operand that a loop uses again and
/// again belongs there: CUDA 13.0 has been seen to give its registers to another product.
__device__ __forceinline__ void multiply_add(float (&sums)[8][4], std::uint64_t left, std::uint64_t right) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,"
      "%27,%28,%29,%30,%31}, %32, %33, 1, 1, 1, 0, 0;"
      : HEADWAY_SUMS(0), HEADWAY_SUMS(4)
      : "l"(left), "l"(right));
}

#undef HEADWAY_PRODUCT
#undef HEADWAY_TYPED
#undef HEADWAY_EIGHT
#undef HEADWAY_SUMS

}  // namespace headway::cuda::warp_group
