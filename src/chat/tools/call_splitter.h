#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/events.h"
#include "chat/stop_matcher.h"
#include "chat/tools/tool_syntax.h"

namespace headway::chat {

/// The calls that one answer may hold.
struct CallFormat {
  ToolSyntax syntax;
  ArgumentTypes types;
  bool just_one = false;  // the answer ends with its first call
  std::string opening;    // of a call that the prompt has begun
};

/// Takes the calls out of an answer's reasoning and then its content. Markup that is no call stays text. Calls in the
/// reasoning count only if it is never closed, and they end the turn.
class CallSplitter {
 public:
  /// A call is held back up to this size, so that a short one that proves malformed is only ever seen as text.
  static constexpr size_t kHeldBytes = 512;

  explicit CallSplitter(CallFormat format);
  CallSplitter(const CallSplitter&) = delete;  // the reader refers to the format
  CallSplitter& operator=(const CallSplitter&) = delete;

  void push(std::string_view text, Delta& delta);
  /// All text from now on is content. Only the first call has an effect.
  void end_reasoning(Delta& delta);
  void finish(FinishReason reason, Delta& delta);

  [[nodiscard]] bool has_calls() const { return has_calls_; }
  /// Whether the answer holds all the calls that it may. Further text is ignored.
  [[nodiscard]] bool is_full() const { return format_.just_one && has_calls_; }

 private:
  /// One whose opening tag has come.
  struct OpenCall {
    std::unique_ptr<CallReader> reader;
    std::string markup;
    bool awaits_closing_tag = false;
    WordReader closing_tag;
    bool is_announced = false;
  };

  void push_byte(char byte, Delta& delta);
  void push_call(char byte, Delta& delta);
  /// The open call's news since the last time.
  Part next_piece(Part::State state);
  void release(Part call, Delta& delta);
  void complete_call(Delta& delta);
  /// Returns its markup.
  std::string give_up_call(Delta& delta);
  void add_text(std::string_view text, Delta& delta);
  void release_as_text(Delta& delta);
  void seek_opening_tag();

  CallFormat format_;
  Part::Kind section_ = Part::Kind::reasoning;
  std::optional<StopMatcher> opening_tag_;
  std::optional<OpenCall> call_;
  std::string held_;                   // white space that may prove to border a call, and the markup of the next
  std::vector<Part> reasoning_calls_;  // whole, and with only white space after them so far
  bool follows_call_ = false;
  bool has_calls_ = false;
};

}  // namespace headway::chat
