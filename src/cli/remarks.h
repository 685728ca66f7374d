#pragma once

// What becomes of flags that do not act.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headway::cli {

enum class Verdict : std::uint8_t {
  idle,            // there is nothing to do
  missing,         // its effect is missing, but answers and memory are as asked
  refused_on_gpu,  // on the CPU it has no meaning
  refused,
};

struct Lack {
  Verdict verdict = Verdict::idle;
  std::string_view reason;  // what is not supported and, for a refusal, what to do
};

/// A flag that was given, and does not act.
struct Remark {
  std::string source;  // the flag or its variable, as the user knows it
  Lack lack;
};

/// Fails, naming all that are refused.
void refuse_unsupported(std::span<const Remark> remarks, bool on_gpu);

/// One line for those with nothing to do, and a warning for each effect that is missing.
void log_remarks(std::span<const Remark> remarks);

}  // namespace headway::cli
