#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace headway::text {

/// Cuts text into the words that merges never cross, by the rules of one model family.
class PreTokenizer {
 public:
  /// `name` is GGUF's `tokenizer.ggml.pre`. Fails on an unknown one.
  explicit PreTokenizer(std::string_view name);

  /// `text` must be valid UTF-8. The words cover all of it.
  void split(std::string_view text, const std::function<void(std::string_view)>& on_word) const;

  /// Whether text is brought to NFC before it is split.
  bool wants_nfc() const { return wants_nfc_; }
  /// Whether a word that is itself a token skips the merges.
  bool prefers_whole_words() const { return prefers_whole_words_; }

 private:
  std::shared_ptr<pcre2_real_code_8> pattern_;
  bool wants_nfc_;
  bool prefers_whole_words_;
};

}  // namespace headway::text
