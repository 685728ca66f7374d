#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/token.h"
#include "text/vocabulary.h"

namespace headway::text {

/// What the spelling of a control token, such as `<|im_end|>`, becomes. User-defined tokens match either way.
enum class ControlTokens : std::uint8_t { parse, as_text };

using Piece = std::variant<std::string, Token>;

class TooManyTokens : public Error {
 public:
  using Error::Error;
};

/// Byte-pair encoding. It never changes once built, so threads may share one.
class Tokenizer {
 public:
  /// Fails on an unknown pre-tokenizer, or a vocabulary that contradicts itself.
  explicit Tokenizer(const Vocabulary& vocabulary);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  /// Adds no BOS or EOS. A byte that is not part of valid UTF-8 becomes the token for that byte.
  /// Throws TooManyTokens as soon as it is certain that there are more than `limit`.
  std::vector<Token> encode(std::string_view text, ControlTokens control,
                            size_t limit = std::numeric_limits<size_t>::max()) const;
  /// Encodes each text by itself, and takes each token as it is, even past `limit`.
  std::vector<Token> encode(std::span<const Piece> pieces, ControlTokens control, size_t limit) const;

  /// May begin or end inside a character. A control token gives its spelling, and an unused one nothing.
  /// Fails on a token outside the vocabulary, as `is_control` does.
  std::string_view bytes(Token token) const;
  bool is_control(Token token) const;
  int size() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace headway::text
