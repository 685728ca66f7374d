#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

std::vector<Value> items_of(const Value& sequence) {
  const auto list = sequence.iterate();
  spend_steps(list->items.size());
  return list->items;
}

Value generator(std::vector<Value> items) { return List{std::move(items), List::Kind::generator}; }

/// Follows a path such as "function.name" or "0.role". None is the item itself.
Value follow(Value item, const Value& path) {
  if (path.is_none()) return item;
  if (path.if_string() == nullptr) return get_item(item, path);
  for (std::string_view rest = path.text();;) {
    const std::string_view part = rest.substr(0, rest.find('.'));
    const auto index = parse_integer(part);
    item = get_item(item, index ? Value(*index) : Value(part));
    if (part.size() == rest.size()) return item;
    rest.remove_prefix(part.size() + 1);
  }
}

struct Keyed {
  Value key;
  Value item;
};

std::vector<Keyed> with_keys(const Value& sequence, const Value& path, const Value& case_sensitive) {
  std::vector<Keyed> keyed;
  for (Value& item : items_of(sequence)) {
    Value key = follow(item, path);
    if (!case_sensitive.is_true() && key.if_string() != nullptr) key = to_lower(key.text());
    keyed.push_back({std::move(key), std::move(item)});
  }
  return keyed;
}

Value sorted(std::vector<Keyed> keyed, bool reverse) {
  std::ranges::stable_sort(
      keyed, [&](const Keyed& a, const Keyed& b) { return reverse ? is_less(b.key, a.key) : is_less(a.key, b.key); });
  List list;
  for (Keyed& entry : keyed) list.items.push_back(std::move(entry.item));
  return list;
}

Value sort(const Value& value, const Arguments& arguments) {
  const auto [reverse, case_sensitive, path] =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", None{}}});
  return sorted(with_keys(value, path, case_sensitive), reverse.is_true());
}

Value dictsort(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  if (by.text() != "key" && by.text() != "value") fail("dictsort sorts by 'key' or by 'value'");
  const int column = by.text() == "key" ? 0 : 1;
  return sorted(with_keys(List{value.dict().pairs()}, column, case_sensitive), reverse.is_true());
}

template <bool kGreatest>
Value extreme(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind({{"case_sensitive", false}, {"attribute", None{}}});
  const auto keyed = with_keys(value, path, case_sensitive);
  const auto found = kGreatest ? std::ranges::max_element(keyed, is_less, &Keyed::key)
                               : std::ranges::min_element(keyed, is_less, &Keyed::key);
  return found != keyed.end() ? found->item : Value();
}

Value unique(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind({{"case_sensitive", false}, {"attribute", None{}}});
  Dict seen;
  std::vector<Value> items;
  for (const auto& [key, item] : with_keys(value, path, case_sensitive)) {
    if (seen.find(key) != nullptr) continue;
    seen.set(key, true);
    items.push_back(item);
  }
  return generator(std::move(items));
}

Value length(const Value& value, const Arguments& arguments) {
  arguments.expect_none();
  return value.length();
}

Value list(const Value& value, const Arguments& arguments) {
  arguments.expect_none();
  return List{items_of(value)};
}

template <bool kLast>
Value end_item(const Value& value, const Arguments& arguments) {
  arguments.expect_none();
  const auto all = value.iterate();
  if (all->items.empty()) return {};
  return kLast ? all->items.back() : all->items.front();
}

Value reverse(const Value& value, const Arguments& arguments) {
  arguments.expect_none();
  if (value.if_string() != nullptr) return get_slice(value, None{}, None{}, -1);
  auto items = items_of(value);
  std::ranges::reverse(items);
  // Jinja cannot walk a generator backwards, and makes a list of it.
  const bool was_generator = value.if_list() != nullptr && value.if_list()->kind == List::Kind::generator;
  return List{std::move(items), was_generator ? List::Kind::list : List::Kind::generator};
}

Value pairs(const Value& value, const Arguments& arguments) {
  arguments.expect_none();
  return generator(value.is_undefined() ? std::vector<Value>{} : value.dict().pairs());
}

Value join(const Value& value, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind({{"d", ""}, {"attribute", None{}}});
  std::string out;
  bool first = true;
  for (const Value& item : items_of(value)) {
    if (!std::exchange(first, false)) print(separator, out);
    print(follow(item, path), out);
  }
  return out;
}

Value sum(const Value& value, const Arguments& arguments) {
  auto [path, total] = arguments.bind({{"attribute", None{}}, {"start", 0}});
  for (const Value& item : items_of(value)) total = add(total, follow(item, path));
  return total;
}

Value map(const Value& value, const Arguments& arguments) {
  if (!value.is_true()) return generator({});
  auto items = items_of(value);
  if (arguments.positional.empty()) {
    const auto [path, fallback] = arguments.bind({{"attribute"}, {"default", None{}}});
    for (Value& item : items) {
      item = follow(item, path);
      if (item.is_undefined() && !fallback.is_none()) item = fallback;
    }
  } else {
    check_depth(static_cast<int>(arguments.positional.size()), kMaxSyntaxDepth);  // map('map', 'map', ...) recurses
    const Arguments rest = arguments.without_first(1);
    for (Value& item : items) item = apply_filter(arguments.positional[0].text(), item, rest);
  }
  return generator(std::move(items));
}

/// Keeps the items for which the test that `test` names, or else their truth, is `wanted`.
Value keep(const Value& value, const Value& path, const Arguments& test, bool wanted) {
  if (!value.is_true()) return generator({});
  const bool by_truth = test.positional.empty();
  const Arguments rest = test.without_first(by_truth ? 0 : 1);
  auto items = items_of(value);
  std::erase_if(items, [&](const Value& item) {
    const Value tested = follow(item, path);
    return (by_truth ? tested.is_true() : apply_test(test.positional[0].text(), tested, rest)) != wanted;
  });
  return generator(std::move(items));
}

template <bool kWanted>
Value keep_by_item(const Value& value, const Arguments& arguments) {
  return keep(value, None{}, arguments, kWanted);
}

template <bool kWanted>
Value keep_by_attribute(const Value& value, const Arguments& arguments) {
  if (arguments.positional.empty()) fail("the name of the attribute is missing");
  return keep(value, arguments.positional[0], arguments.without_first(1), kWanted);
}

}  // namespace

const Builtins& sequence_filters() {
  static const Builtins kFilters{
      {"count", length},
      {"dictsort", dictsort},
      {"first", end_item<false>},
      {"items", pairs},
      {"join", join},
      {"last", end_item<true>},
      {"length", length},
      {"list", list},
      {"map", map},
      {"max", extreme<true>},
      {"min", extreme<false>},
      {"reject", keep_by_item<false>},
      {"rejectattr", keep_by_attribute<false>},
      {"reverse", reverse},
      {"select", keep_by_item<true>},
      {"selectattr", keep_by_attribute<true>},
      {"sort", sort},
      {"sum", sum},
      {"unique", unique},
  };
  return kFilters;
}

}  // namespace headway::text::jinja
