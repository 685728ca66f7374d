#include "text/jinja/access.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

/// The positions that a slice picks from a sequence.
struct Selection {
  std::int64_t first = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;
};

Selection select(std::int64_t length, const Value& start, const Value& stop, const Value& step_value) {
  const std::int64_t step = step_value.is_none() ? 1 : std::clamp(step_value.integer(), -length - 1, length + 1);
  if (step == 0) fail("the step of a slice cannot be zero");
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const std::int64_t highest = lowest + length;
  const auto resolve = [&](const Value& bound, std::int64_t fallback) {
    if (bound.is_none()) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), lowest, highest);
  };
  const std::int64_t first = resolve(start, step > 0 ? lowest : highest);
  const std::int64_t end = resolve(stop, step > 0 ? highest : lowest);
  return {first, step, std::max<std::int64_t>(0, (end - first + step - (step > 0 ? 1 : -1)) / step)};
}

std::string select_characters(std::string_view text, const Selection& selection) {
  spend_steps(selection.count);
  const bool forward = selection.step > 0;
  const std::int64_t stride = std::abs(selection.step);
  std::int64_t skip = forward ? selection.first : count_characters(text) - 1 - selection.first;
  std::string out;
  for (std::int64_t taken = 0; taken < selection.count;) {
    const std::string_view character = (forward ? first_character(text) : last_character(text)).bytes;
    text = text.substr(forward ? character.size() : 0, text.size() - character.size());
    if (skip-- > 0) continue;
    out += character;
    ++taken;
    skip = stride - 1;
  }
  return out;
}

const List* if_indexable(const Value& object) {
  const auto* list = object.if_list();
  return list != nullptr && list->kind != List::Kind::generator ? list : nullptr;
}

std::optional<Value> loop_attribute(const Loop& loop, std::string_view name) {
  const std::vector<Value>& items = loop.list->items;
  const std::int64_t left = std::ssize(items) - 1 - loop.index;
  if (name == "index0") return loop.index;
  if (name == "index") return loop.index + 1;
  if (name == "first") return loop.index == 0;
  if (name == "last") return left == 0;
  if (name == "length") return std::int64_t{std::ssize(items)};
  if (name == "revindex0") return left;
  if (name == "revindex") return left + 1;
  if (name == "previtem" && loop.index > 0) return items[loop.index - 1];
  if (name == "nextitem" && left > 0) return items[loop.index + 1];
  return std::nullopt;
}

std::optional<Value> find_attribute(const Value& object, const Value& name) {
  if (const auto* space = object.if_namespace()) {
    const Value* found = space->attributes.find(name);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  if (const auto* loop = object.if_loop()) return loop_attribute(*loop, name.text());
  return find_method(object, name);
}

std::optional<Value> find_item(const Value& object, const Value& key) {
  if (const auto* dict = object.if_dict()) {
    const Value* found = dict->find(key);
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  const auto* list = if_indexable(object);
  if (!key.is_integral() || (list == nullptr && object.if_string() == nullptr)) return std::nullopt;
  const std::int64_t length = object.length();
  const std::int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
  if (index < 0 || index >= length) return std::nullopt;
  if (list != nullptr) return list->items[index];
  return select_characters(object.text(), {.first = index, .count = 1});
}

}  // namespace

Value get_attribute(const Value& object, const Value& name) {
  object.require_defined();
  auto found = find_attribute(object, name);
  if (!found) found = find_item(object, name);
  return found ? std::move(*found) : Value::undefined(name);
}

Value get_item(const Value& object, const Value& key) {
  object.require_defined();
  auto found = find_item(object, key);
  if (!found && key.if_string() != nullptr) found = find_attribute(object, key);
  return found ? std::move(*found) : Value::undefined(key);
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  const auto* list = if_indexable(object);
  if (list == nullptr && object.if_string() == nullptr) object.fail_expecting("a list or string to slice");
  const Selection selection = select(object.length(), start, stop, step);
  if (list == nullptr) return select_characters(object.text(), selection);
  List result{.kind = list->kind};
  for (std::int64_t i = 0; i < selection.count; ++i) {
    result.items.push_back(list->items[selection.first + i * selection.step]);
  }
  return result;
}

}  // namespace headway::text::jinja
