#include "bench/device/stage_kinds.h"

namespace headway::bench {
namespace {

constexpr std::string_view kFeedForward = "Feed-forward";
constexpr std::string_view kPle = "PLE";

template <class... Ops>
bool is(const ops::Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

/// A product is known by its neighbours. Every pass has other stages at both ends.
std::string_view name_product(const ops::Op& before, const ops::Op& op, const ops::Op& after) {
  const auto matrices = [](const ops::Op& each) {
    return is<ops::Project>(each) ? std::get<ops::Project>(each).projections.size() : 0;
  };
  if (is<ops::SoftCap, ops::Sample>(after)) return "Output";
  if (is<ops::DeltaNet, ops::SelectBlocks, ops::Attention>(after)) return "Projections in";
  if (is<ops::DeltaNet, ops::Attention>(before)) return "Projection out";
  if (is<ops::LoadExperts, ops::Experts>(after)) return "Router";
  if (is<ops::InjectPle>(after)) return kPle;
  // Gate and up are one stage, and down is the next. What remains are the inputs of Gemma's layers.
  return matrices(op) == 2 || matrices(before) == 2 ? kFeedForward : kPle;
}

std::string_view name_other(const ops::Op& op) {
  if (is<ops::Mix>(op)) return "Mixer";
  if (is<ops::DeltaNet>(op)) return "DeltaNet";
  if (is<ops::SelectBlocks>(op)) return "Indexer";
  if (is<ops::Attention>(op)) return "Attention";
  if (is<ops::LoadExperts, ops::StreamExperts>(op)) return "Expert loads";
  if (is<ops::Experts>(op)) return "Experts";
  if (is<ops::AddNormed>(op)) return "Norms";
  if (is<ops::InjectPle>(op)) return kPle;
  if (is<ops::SoftCap>(op)) return "Output";
  if (is<ops::Sample>(op)) return "Sampling";
  return "Inputs";
}

}  // namespace

std::vector<std::string_view> name_stages(const ops::Program& program) {
  std::vector<std::string_view> names;
  bool fills_head = false;  // from its Join to its Attention
  for (size_t index = 0; index < program.size(); ++index) {
    const auto& [batch, op] = program[index];
    if (batch.step != program.front().batch.step) {
      names.emplace_back("Drafts");
    } else if (fills_head || is<ops::Join>(op)) {
      names.emplace_back("Draft head's cache");
      fills_head = !is<ops::Attention>(op);
    } else if (is<ops::Project, ops::ProjectAdd>(op)) {
      names.push_back(name_product(program.at(index - 1).op, op, program.at(index + 1).op));
    } else {
      names.push_back(name_other(op));
    }
  }
  return names;
}

}  // namespace headway::bench
