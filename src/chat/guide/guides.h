#pragma once

#include <optional>

#include "chat/chat_template.h"
#include "chat/guide/answer_guide.h"
#include "engine/request.h"

namespace headway::chat {

/// Gives requests the guides that their fields and the server's flags ask for. Threads may share one.
class Guides {
 public:
  /// `codec` must outlive this and its guides. Throws InvalidRequest if the default constraint is unfit.
  Guides(const Codec& codec, GuideChoice defaults);

  /// Sets `make_guide` in `translated`, if the request needs one, and moves the bans there. Throws InvalidRequest.
  void attach(const Request& request, const AnswerFormat& answer, engine::Request& translated) const;

 private:
  void add_budget(const Request& request, std::span<const Token> prompt, AnswerRules& rules) const;
  void add_constraint(const Request& request, const AnswerFormat& answer, AnswerRules& rules) const;

  const Codec& codec_;
  GuideChoice defaults_;
  Grammars grammars_;
};

}  // namespace headway::chat
