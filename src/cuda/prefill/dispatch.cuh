#pragma once

#include "cuda/prefill/product.cuh"
#include "cuda/routing.cuh"

namespace headway::cuda::prefill {

/// The rows' choices of experts, and the same choices sorted by expert.
struct Dispatch {
  Route* routes = nullptr;  // [rows][used], in rank order
  int* places = nullptr;    // [rows][used], where each choice lies once sorted
  Grouping grouping;
};

/// Routes and sorts on the device, into scratch. The order within an expert may vary, but no result depends on it.
Dispatch dispatch_rows(Launcher& launcher, int rows, const ops::Experts& op);

}  // namespace headway::cuda::prefill
