#include "text/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/ranges.h>
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "base/error.h"

namespace headway::text {
namespace {

struct Family {
  std::string_view name;
  std::string_view pattern;
  bool nfc = false;
  bool whole_words = false;
};

constexpr std::string_view kLlama3 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                     R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?![^\s])|\s+)";

// Each pattern matches at any position. They spell \S as [^\s], for the sake of with_unicode_spaces.
constexpr std::array kFamilies{
    Family{.name = "qwen35",
           .pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                      R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?![^\s])|\s+)",
           .nfc = true},
    Family{.name = "qwen2",
           .pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                      R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?![^\s])|\s+)",
           .nfc = true},
    // SmolLM cuts out each digit and then applies GPT-2's pattern, so to spaces a digit looks like the end of the text.
    Family{.name = "smollm",
           .pattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+)"},
    Family{.name = "llama-bpe", .pattern = kLlama3, .whole_words = true},
    Family{.name = "llama3", .pattern = kLlama3, .whole_words = true},
    Family{.name = "gpt-2",
           .pattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?![^\s])|\s+)"},
};

const Family& find_family(std::string_view name) {
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (family.name == name) return family;
    known.push_back(family.name);
  }
  fail("the pre-tokenizer '{}' is not supported; the supported ones are {}", name, fmt::join(known, ", "));
}

// PCRE2's \s also takes U+180E, which is no space to the engine that the models were trained with.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result(pattern);
  for (size_t at = result.find("\\s"); at != std::string::npos; at = result.find("\\s", at)) {
    result.replace(at, 2, "\\p{White_Space}");
  }
  return result;
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

PreTokenizer::PreTokenizer(std::string_view name) {
  const Family& family = find_family(name);
  wants_nfc_ = family.nfc;
  prefers_whole_words_ = family.whole_words;

  const std::string pattern = with_unicode_spaces(family.pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pattern_.reset(pcre2_compile(code_units(pattern), pattern.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error,
                               &offset, nullptr),
                 pcre2_code_free);
  if (!pattern_) fail("cannot compile the pre-tokenizer '{}': PCRE2 error {}", name, error);
  pcre2_jit_compile(pattern_.get(), PCRE2_JIT_COMPLETE);  // without it, pcre2_match interprets the pattern
}

void PreTokenizer::split(std::string_view text, const std::function<void(std::string_view)>& on_word) const {
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::shared_ptr<pcre2_match_context> context(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  // The patterns repeat only single characters: a match takes linear time and no stack, however long it is.
  pcre2_set_match_limit(context.get(), std::numeric_limits<std::uint32_t>::max());

  while (!text.empty()) {
    const int result =
        pcre2_match(pattern_.get(), code_units(text), text.size(), 0, PCRE2_NO_UTF_CHECK, match.get(), context.get());
    if (result < 0) fail("cannot split the text into words: PCRE2 error {}", result);
    const size_t size = pcre2_get_ovector_pointer(match.get())[1];
    on_word(text.substr(0, size));
    text.remove_prefix(size);
  }
}

}  // namespace headway::text
