#pragma once

// How far a backend may lie from the reference. Unless it says otherwise, a tolerance bounds the root mean square of a
// row's errors, relative to that of the row.

namespace headway::op_test::tolerance {

/// Single precision throughout, with sums of up to 14,336 terms and approximate exponentials.
inline constexpr double kFloat = 1e-5;

/// Inputs rounded to int8. At worst one value carries its group, which gives sqrt(32 / 12) / 127 = 0.013.
inline constexpr double kInt8 = 0.016;

/// Both sides of a product rounded to 16 bits. BF16, the coarser kind, gives 0.0024.
inline constexpr double kSixteenBit = 0.004;

/// An expert rounds its input, which enters twice, and its hidden values: this many times the error of one product.
inline constexpr double kExpertsFactor = 1.5;

/// Single precision, carried through a few hundred updates of a recurrent state.
inline constexpr double kRecurrence = 5e-5;

/// A cache of halves, in which a value that lies near a tie may be rounded the other way. From 4 to 8, that
/// moves it by 0.004.
inline constexpr double kHalfCache = 5e-4;

/// Quantised caches of normal values. The largest of a group is about 2.4, so a step of 2.4 / 128 or 2.4 / 8 gives
/// step / sqrt(12) = 0.0054 or 0.087.
inline constexpr double kEightBitCache = 0.0062;
inline constexpr double kFourBitCache = 0.1;

/// Queries and softmax weights that may be rounded to halves, for scores whose deviation is 1. It grows with that.
inline constexpr double kAttention = 1e-3;

/// The error of one of the indexer's dot products, relative to the product of the lengths.
inline constexpr double kIndexerDot = 2e-4;

/// The absolute error of what Sample compares: a share of the probability, a logit's bound or a perturbed logit.
inline constexpr double kSampling = 5e-5;

/// A single value may be off by this many times its row's tolerance.
inline constexpr double kOneValueFactor = 10;

}  // namespace headway::op_test::tolerance
