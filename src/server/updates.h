#pragma once

#include "chat/events.h"
#include "server/field.h"
#include "server/timings.h"

namespace headway::server {

/// What a stream tells of its progress before the end, if the request asks.
class Updates {
 public:
  explicit Updates(const Field& body)
      : with_progress_(body["return_progress"].boolean_or(false)),
        with_timings_(body["timings_per_token"].boolean_or(false)) {}

  [[nodiscard]] bool are_wanted() const { return with_progress_ || with_timings_; }
  [[nodiscard]] bool skips(const chat::Delta& delta) const { return delta.is_prompt_progress() && !with_progress_; }

  [[nodiscard]] Json added_to(Json chunk, const chat::Delta& delta, int prompt_tokens) const {
    if (!delta.so_far) return chunk;
    const engine::Outcome& so_far = *delta.so_far;
    if (delta.is_prompt_progress()) {
      chunk["prompt_progress"] = {{"total", prompt_tokens},
                                  {"cache", so_far.reused_tokens},
                                  {"processed", so_far.reused_tokens + so_far.computed_tokens},
                                  {"time_ms", static_cast<int>(so_far.prompt_time.count())}};
    } else if (with_timings_) {
      chunk["timings"] = timings(so_far);
    }
    return chunk;
  }

 private:
  bool with_progress_;
  bool with_timings_;
};

}  // namespace headway::server
