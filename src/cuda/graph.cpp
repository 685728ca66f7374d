#include "cuda/graph.h"

#include <cstdlib>
#include <string_view>
#include <utility>

#include "base/log.h"

namespace headway::cuda {
namespace {

bool profile_is_wanted() {
  const char* value = std::getenv("GGML_CUDA_GRAPH_PROFILE");
  return value != nullptr && std::string_view(value) == "1";
}

template <class Work>
auto time_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::steady_clock::now() - start;
}

}  // namespace

Graph::Graph(Enqueue enqueue, cudaStream_t capture_stream, cudaStream_t stream, const ops::Program& program)
    : enqueue_(std::move(enqueue)), capture_stream_(capture_stream), stream_(stream), profiles_(profile_is_wanted()) {
  build(program, [&](cudaGraph_t graph) {
    cudaGraphExec_t exec = nullptr;
    require(cudaGraphInstantiate(&exec, graph), "instantiating a graph");
    exec_.reset(exec);
    // The first launch would otherwise do this, with a step waiting.
    require(cudaGraphUpload(exec, stream), "uploading a graph");
    require(cudaStreamSynchronize(stream), "uploading a graph");
  });
}

void Graph::launch() {
  costs_.launch = time_of([&] { require(cudaGraphLaunch(exec_.get(), stream_), "launching a graph"); });
  if (!profiles_) return;
  const Costs costs = std::exchange(costs_, {});
  log::info("CUDA graph, CPU time: capture_us={:.1f} update_us={:.1f} launch_us={:.1f} cleanup_us={:.1f}",
            costs.capture.count(), costs.update.count(), costs.launch.count(), costs.cleanup.count());
}

bool Graph::update(const ops::Program& program) {
  cudaError_t status = cudaSuccess;
  build(program, [&](cudaGraph_t graph) {
    cudaGraphExecUpdateResultInfo result{};
    status = cudaGraphExecUpdate(exec_.get(), graph, &result);
  });
  if (status == cudaErrorGraphExecUpdateFailure) {
    cudaGetLastError();  // clears it
    return false;
  }
  require(status, "updating a graph");
  return true;
}

void Graph::build(const ops::Program& program, const std::function<void(cudaGraph_t)>& install) {
  OwnedGraph graph;
  costs_.capture += time_of([&] { graph = capture(program); });
  costs_.update += time_of([&] { install(graph.get()); });
  costs_.cleanup += time_of([&] { graph.reset(); });
}

OwnedGraph Graph::capture(const ops::Program& program) const {
  require(cudaStreamBeginCapture(capture_stream_, cudaStreamCaptureModeRelaxed), "starting a capture");
  cudaGraph_t graph = nullptr;
  try {
    enqueue_(capture_stream_, program);
  } catch (...) {
    cudaStreamEndCapture(capture_stream_, &graph);
    const OwnedGraph unfinished(graph);
    throw;
  }
  require(cudaStreamEndCapture(capture_stream_, &graph), "ending a capture");
  return OwnedGraph(graph);
}

}  // namespace headway::cuda
