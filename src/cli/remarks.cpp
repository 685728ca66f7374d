#include "cli/remarks.h"

#include <fmt/ranges.h>

#include <map>

#include "base/error.h"
#include "base/log.h"

namespace headway::cli {
namespace {

using Sources = std::vector<std::string_view>;

Sources sources_with(std::span<const Remark> remarks, Verdict verdict) {
  Sources sources;
  for (const auto& [source, lack] : remarks) {
    if (lack.verdict == verdict) sources.emplace_back(source);
  }
  return sources;
}

/// One "FLAGS: reason" for each reason.
std::vector<std::string> explain(std::span<const Remark> remarks, Verdict least, Verdict most) {
  std::map<std::string_view, Sources> by_reason;
  for (const auto& [source, lack] : remarks) {
    if (lack.verdict >= least && lack.verdict <= most) by_reason[lack.reason].emplace_back(source);
  }
  std::vector<std::string> lines;
  for (const auto& [reason, sources] : by_reason)
    lines.push_back(fmt::format("{}: {}", fmt::join(sources, ", "), reason));
  return lines;
}

}  // namespace

void refuse_unsupported(std::span<const Remark> remarks, bool on_gpu) {
  const auto refusals = explain(remarks, on_gpu ? Verdict::refused_on_gpu : Verdict::refused, Verdict::refused);
  if (!refusals.empty()) fail("{}", fmt::join(refusals, ". "));
}

void log_remarks(std::span<const Remark> remarks) {
  if (const Sources idle = sources_with(remarks, Verdict::idle); !idle.empty()) {
    log::info("nothing to do for {}", fmt::join(idle, ", "));
  }
  if (const Sources for_gpu = sources_with(remarks, Verdict::refused_on_gpu); !for_gpu.empty()) {
    log::info("without meaning on the CPU: {}", fmt::join(for_gpu, ", "));
  }
  for (const std::string& line : explain(remarks, Verdict::missing, Verdict::missing))
    log::warning("ignoring {}", line);
}

}  // namespace headway::cli
