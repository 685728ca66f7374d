#include "chat/sampler_order.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>

#include "base/error.h"

namespace headway::chat {
namespace {

using enum engine::SamplerKind;

struct Spelling {
  std::string_view name;
  std::optional<engine::SamplerKind> kind;
  std::string_view letter;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {"penalties", penalties, "e"},
    {"dry", dry, "d"},
    {"top_n_sigma", top_n_sigma, "s"},
    {"top_k", top_k, "k"},
    {"typ_p", typical, "y"},
    {"top_p", top_p, "p"},
    {"min_p", min_p, "m"},
    {"xtc", xtc, "x"},
    {"temperature", temperature, "t"},
    {"typical_p", typical},
    {"typical", typical},
    {"typ", typical},
    {"nucleus", top_p},
    {"temp", temperature},
    // We lack these, and refuse the settings that would turn them on.
    {"adaptive_p", std::nullopt, "a"},
    {"tfs_z", std::nullopt, "f"},
});

void append(SamplerOrder& order, std::string word, std::string_view Spelling::* form) {
  std::ranges::replace(word, '-', '_');
  const auto* spelling = std::ranges::find(kSpellings, word, form);
  if (spelling == kSpellings.end()) fail("names a sampler that is not supported: {:.40}", word);
  if (spelling->kind) order.push_back(*spelling->kind);
  if (order.size() > kMaxSamplers) fail("names more than {} samplers", kMaxSamplers);
}

}  // namespace

SamplerOrder order_from_names(std::span<const std::string> names) {
  SamplerOrder order;
  for (const std::string& name : names) append(order, name, &Spelling::name);
  return order;
}

SamplerOrder order_from_list(std::string_view list) {
  SamplerOrder order;
  for (const auto name : std::views::split(list, ';')) {
    if (!name.empty()) append(order, {name.begin(), name.end()}, &Spelling::name);
  }
  return order;
}

SamplerOrder order_from_letters(std::string_view letters) {
  SamplerOrder order;
  for (const char letter : letters) append(order, {letter}, &Spelling::letter);
  return order;
}

std::string_view name_of(engine::SamplerKind kind) {
  return std::ranges::find(kSpellings, kind, &Spelling::kind)->name;
}

}  // namespace headway::chat
