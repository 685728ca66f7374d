#pragma once

#include <chrono>
#include <functional>

#include "cuda/runtime.h"

namespace headway::cuda {

/// A program as a CUDA graph. With GGML_CUDA_GRAPH_PROFILE=1, each launch logs the CPU time that went into it.
class Graph final : public ops::Graph {
 public:
  using Enqueue = std::function<void(cudaStream_t, const ops::Program&)>;

  /// Programs are captured on a stream that is otherwise unused, so `stream` may be busy during an update.
  Graph(Enqueue enqueue, cudaStream_t capture_stream, cudaStream_t stream, const ops::Program& program);

  void launch() override;
  bool update(const ops::Program& program) override;

 private:
  using Microseconds = std::chrono::duration<double, std::micro>;

  struct Costs {
    Microseconds capture{};
    Microseconds update{};  // or instantiation
    Microseconds launch{};
    Microseconds cleanup{};
  };

  /// Captures `program`, and lets `install` put it in `exec_`.
  void build(const ops::Program& program, const std::function<void(cudaGraph_t)>& install);
  [[nodiscard]] OwnedGraph capture(const ops::Program& program) const;

  Enqueue enqueue_;
  cudaStream_t capture_stream_;
  cudaStream_t stream_;
  OwnedGraphExec exec_;
  bool profiles_;
  Costs costs_;  // since the last launch
};

}  // namespace headway::cuda
