#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "chat/events.h"
#include "chat/stop_matcher.h"

namespace headway::chat {

/// What a model writes round its reasoning.
struct ThinkTags {
  std::string_view open;
  std::string_view close;
  std::string_view gap;  // between the block and the content
};

inline constexpr ThinkTags kUsualTags{"<think>", "</think>", "\n\n"};
inline constexpr ThinkTags kGemmaTags{"<|channel>thought", "<channel|>"};

/// Where in an answer the model is.
enum class Section : std::uint8_t {
  undecided,  // at the start, and it may open a think block itself
  reasoning,
  content,
};

/// Where the answer to a prompt with this ending starts.
Section section_after(std::string_view prompt, const ThinkTags& tags);

/// Splits output into reasoning and content. Only a think block at the very start counts; later tags are content. The
/// white space round the reasoning and the line ends after the block are dropped, as templates put them back.
class ReasoningSplitter {
 public:
  /// With `keeps_markup` nothing is dropped, and the tags count as reasoning.
  explicit ReasoningSplitter(Section start, ThinkTags tags = kUsualTags, bool keeps_markup = false)
      : section_(start),
        opening_tag_(tags.open),
        closing_tag_({std::string(tags.close)}),
        keeps_markup_(keeps_markup) {}

  /// Adds to `delta` the part of the text so far whose section is certain.
  void push(std::string_view text, Delta& delta);
  /// Ends the text. Reasoning that was cut off stays reasoning.
  void finish(Delta& delta);

  [[nodiscard]] Section section() const { return section_; }

 private:
  void push_undecided(std::string_view text, Delta& delta);
  void push_reasoning(std::string_view text, Delta& delta);
  void push_content(std::string_view text, Delta& delta);
  void add_reasoning(std::string_view text, Delta& delta);

  Section section_;
  std::string_view opening_tag_;
  StopMatcher closing_tag_;
  bool keeps_markup_;
  std::string held_;          // undecided: all the text so far; reasoning: white space that may prove to be its end
  size_t leading_space_ = 0;  // undecided: of the text so far
  bool has_reasoning_ = false;
  bool just_closed_ = false;
};

}  // namespace headway::chat
