#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "text/jinja/json.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

std::string escaped(char32_t code) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  if (const size_t at = kSpecial.find(to_utf8(code)); at != std::string_view::npos) return {'\\', kLetters[at]};
  if (code <= 0xffff) return fmt::format("\\u{:04x}", static_cast<std::uint32_t>(code));
  const std::uint32_t offset = code - 0x10000;
  return fmt::format("\\u{:04x}\\u{:04x}", 0xd800 + (offset >> 10), 0xdc00 + (offset & 0x3ff));
}

std::string scalar_text(const Value& value) {
  if (value.is_none()) return "null";
  if (value.is_bool()) return value.is_true() ? "true" : "false";
  if (!value.is_number()) value.fail_expecting("something that JSON can hold");
  if (std::isnan(value.number())) return "NaN";
  if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
  return to_string(value);
}

class Writer {
 public:
  explicit Writer(const JsonStyle& style) : style_(style) {}

  void write(const Value& value) {
    spend_steps(1);
    if (const auto* string = value.if_string()) {
      write_string(string->text);
    } else if (const auto* dict = value.if_dict()) {
      write_dict(*dict);
    } else if (const auto* list = value.if_list(); list != nullptr && list->kind != List::Kind::generator) {
      write_items('[', list->items, ']', [&](const Value& item) { write(item); });
    } else {
      append(out_, scalar_text(value));
    }
  }

  std::string take_text() { return std::move(out_); }

 private:
  void write_string(std::string_view text) {
    const auto needs_escape = [&](unsigned char byte) {
      return byte < 0x20 || byte == '"' || byte == '\\' || (style_.ensure_ascii && byte >= 0x7f);
    };
    out_ += '"';
    while (true) {
      const size_t plain = std::ranges::find_if(text, needs_escape) - text.begin();
      append(out_, text.substr(0, plain));
      text.remove_prefix(plain);
      if (text.empty()) break;
      spend_steps(1);
      out_ += escaped(take_character(text).code.value_or(U'\ufffd'));
    }
    out_ += '"';
  }

  void write_dict(const Dict& dict) {
    auto entries = dict.entries();
    if (style_.sort_keys) std::ranges::stable_sort(entries, is_less, &Dict::Entry::key);
    write_items('{', entries, '}', [&](const Dict::Entry& entry) {
      write_string(entry.key.if_string() != nullptr ? entry.key.text() : scalar_text(entry.key));
      append(out_, style_.key_separator);
      write(entry.value);
    });
  }

  template <class Item, class WriteItem>
  void write_items(char open, const std::vector<Item>& items, char close, WriteItem write_item) {
    out_ += open;
    ++level_;
    for (const Item& item : items) {
      if (&item != items.data()) append(out_, style_.item_separator);
      start_line();
      write_item(item);
    }
    --level_;
    if (!items.empty()) start_line();
    out_ += close;
  }

  void start_line() {
    if (!style_.indent) return;
    out_ += '\n';
    append(out_, repeat(*style_.indent, level_));
  }

  const JsonStyle& style_;
  std::string out_;
  int level_ = 0;
};

}  // namespace

std::string dump_json(const Value& value, const JsonStyle& style) {
  Writer writer(style);
  writer.write(value);
  return writer.take_text();
}

}  // namespace headway::text::jinja
