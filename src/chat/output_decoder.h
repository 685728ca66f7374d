#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/codec.h"
#include "chat/events.h"
#include "chat/reasoning_splitter.h"
#include "chat/stop_matcher.h"
#include "chat/utf8_assembler.h"

namespace headway::chat {

/// Turns one request's tokens into text: bytes to characters, up to a stop string, split into reasoning and content.
class OutputDecoder {
 public:
  /// `codec` must outlive this.
  OutputDecoder(const Codec& codec, std::vector<std::string> stops, Section start, ThinkTags tags = kUsualTags);

  /// Not to be called once the output has ended itself.
  Delta push(Token token);
  [[nodiscard]] Odds odds_of(const engine::Pick& pick) const;
  /// Releases the text that was held back.
  Delta finish();

  /// Why the output ended itself, once it has.
  [[nodiscard]] std::optional<FinishReason> own_ending() const;
  /// Empty if none was met.
  [[nodiscard]] std::string stop_string() const;

 private:
  const Codec& codec_;
  Utf8Assembler characters_;
  StopMatcher stops_;
  ReasoningSplitter sections_;
  bool met_end_token_ = false;
};

}  // namespace headway::chat
