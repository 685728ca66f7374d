#include <algorithm>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/limits.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

template <bool kLeft, bool kRight>
Value strip(const Value& self, const Arguments& arguments) {
  const auto [chars] = arguments.bind({{"chars", None{}}});
  const auto characters = chars.is_none() ? std::nullopt : std::optional<std::string_view>(chars.text());
  std::string_view text = self.text();
  if (kLeft) text = strip_left(text, characters);
  if (kRight) text = strip_right(text, characters);
  return text;
}

template <bool kAtEnd>
Value has_affix(const Value& self, const Arguments& arguments) {
  const Value affix = arguments.only("affix");
  const auto matches = [&](const Value& one) {
    spend_bytes(kBytesPerStep + one.text().size());
    return kAtEnd ? self.text().ends_with(one.text()) : self.text().starts_with(one.text());
  };
  const auto* choices = affix.if_list();
  return choices != nullptr ? std::ranges::any_of(choices->items, matches) : matches(affix);
}

List split_at_spaces(std::string_view text, std::int64_t most_cuts) {
  spend_bytes(text.size());
  List parts;
  for (text = strip_left(text); !text.empty(); text = strip_left(text)) {
    std::string_view rest = std::ssize(parts.items) == most_cuts ? std::string_view() : text;
    while (!rest.empty() && !is_space(first_character(rest))) take_character(rest);
    parts.items.emplace_back(text.substr(0, text.size() - rest.size()));
    text = rest;
  }
  return parts;
}

Value split(const Value& self, const Arguments& arguments) {
  const auto [separator, most_cuts] = arguments.bind({{"sep", None{}}, {"maxsplit", -1}});
  std::string_view text = self.text();
  if (separator.is_none()) return split_at_spaces(text, most_cuts.integer());
  if (separator.text().empty()) fail("cannot split at an empty separator");
  List parts;
  while (std::ssize(parts.items) != most_cuts.integer()) {
    const size_t at = find_text(text, separator.text());
    if (at == std::string_view::npos) break;
    parts.items.emplace_back(text.substr(0, at));
    text.remove_prefix(at + separator.text().size());
  }
  parts.items.emplace_back(text);
  return parts;
}

Value splitlines(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  List lines;
  for (const std::string_view line : split_lines(self.text())) lines.items.emplace_back(line);
  return lines;
}

Value replace(const Value& self, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  return replace_text(self.text(), old.text(), replacement.text(), count.integer());
}

Value find(const Value& self, const Arguments& arguments) {
  const std::string_view text = self.text();
  const size_t at = find_text(text, arguments.only("sub").text());
  return at == std::string_view::npos ? -1 : count_characters(text.substr(0, at));
}

Value join(const Value& self, const Arguments& arguments) {
  return apply_filter("join", arguments.only("iterable"), {{self}});
}

Value format(const Value& self, const Arguments& arguments) { return format_braces(self.text(), arguments); }

std::string title(std::string_view text) { return capitalize_words(text, is_cased); }

template <std::string (*kTransform)(std::string_view)>
Value transform(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return kTransform(self.text());
}

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", None{}}});
  const Value* found = self.dict().find(key);
  return found != nullptr ? *found : fallback;
}

Value items(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return List{self.dict().pairs()};
}

template <Value Dict::Entry::* kColumn>
Value column(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  List list;
  for (const auto& entry : self.dict().entries()) list.items.push_back(entry.*kColumn);
  return list;
}

const Builtins* methods_of(const Value& self) {
  static const Builtins kStringMethods{
      {"capitalize", transform<capitalize>},
      {"endswith", has_affix<true>},
      {"find", find},
      {"format", format},
      {"join", join},
      {"lower", transform<to_lower>},
      {"lstrip", strip<true, false>},
      {"replace", replace},
      {"rstrip", strip<false, true>},
      {"split", split},
      {"splitlines", splitlines},
      {"startswith", has_affix<false>},
      {"strip", strip<true, true>},
      {"title", transform<title>},
      {"upper", transform<to_upper>},
  };
  static const Builtins kDictMethods{
      {"get", get},
      {"items", items},
      {"keys", column<&Dict::Entry::key>},
      {"values", column<&Dict::Entry::value>},
  };
  if (self.if_string() != nullptr) return &kStringMethods;
  return self.if_dict() != nullptr ? &kDictMethods : nullptr;
}

}  // namespace

std::optional<Value> find_method(const Value& self, const Value& name) {
  const Builtins* methods = methods_of(self);
  if (methods == nullptr) return std::nullopt;
  spend_bytes(name.text().size());
  const auto found = methods->find(name.text());
  if (found == methods->end()) return std::nullopt;
  return Function{[self, method = found->second](const Arguments& arguments) { return method(self, arguments); },
                  self.depth()};
}

}  // namespace headway::text::jinja
