#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace headway::text::jinja {

class Dict;
class Value;
struct Arguments;
struct Function;
struct List;
struct Loop;
struct Namespace;

struct String {
  std::string text;
  bool is_safe = false;  // marked by the `safe` filter
};

struct Undefined {
  std::shared_ptr<const String> name;  // of what was looked for, if that is known
};

struct None {};

/// A JSON integer from 2^63 up, as schemas have for the maximum of a u64. It prints exactly, but counts as a float.
struct LargeInteger {
  std::uint64_t value;
};

/// A Python value. As in Jinja's immutable sandbox only namespaces can change, so copies share their contents.
class Value {
 public:
  Value() = default;
  Value(None none) : data_(none) {}
  Value(bool boolean) : data_(boolean) {}
  Value(int integer) : data_(std::int64_t{integer}) {}
  Value(std::int64_t integer) : data_(integer) {}
  Value(LargeInteger integer) : data_(integer) {}
  Value(double number) : data_(number) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(std::string text) : Value(String{std::move(text)}) {}
  Value(String string);
  Value(List list);
  Value(Dict dict);
  Value(Function function);
  Value(std::shared_ptr<const Loop> loop) : data_(std::move(loop)) {}
  Value(Namespace* space) : data_(space) {}

  // Out of line, since the variant's code would otherwise be compiled at each of hundreds of uses.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value undefined(const Value& name);

  bool is_undefined() const { return std::holds_alternative<Undefined>(data_); }
  bool is_none() const { return std::holds_alternative<None>(data_); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_float() const { return std::holds_alternative<double>(data_); }
  bool is_integral() const { return is_bool() || std::holds_alternative<std::int64_t>(data_); }
  bool is_number() const { return is_integral() || is_float() || if_large_integer() != nullptr; }

  // Null if the value is of another type.
  const LargeInteger* if_large_integer() const { return std::get_if<LargeInteger>(&data_); }
  const String* if_string() const { return if_shared<String>(); }
  const List* if_list() const { return if_shared<List>(); }
  const Dict* if_dict() const { return if_shared<Dict>(); }
  const Function* if_function() const { return if_shared<Function>(); }
  const Loop* if_loop() const { return if_shared<Loop>(); }
  Namespace* if_namespace() const;

  // These fail if the value is of another type.
  std::int64_t integer() const;
  double number() const;
  const std::string& text() const;
  const Dict& dict() const;

  bool is_true() const;
  /// What a `for` visits: a list's items, a dict's keys, a string's characters, or nothing if undefined.
  std::shared_ptr<const List> iterate() const;
  std::int64_t length() const;
  /// How many containers deep the value is.
  int depth() const;

  std::string_view type_name() const;
  void require_defined() const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

 private:
  template <class T>
  const T* if_shared() const {
    const auto* pointer = std::get_if<std::shared_ptr<const T>>(&data_);
    return pointer != nullptr ? pointer->get() : nullptr;
  }

  std::variant<Undefined, None, bool, std::int64_t, LargeInteger, double, std::shared_ptr<const String>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>, std::shared_ptr<const Function>,
               std::shared_ptr<const Loop>, Namespace*>
      data_;
};

/// Python's `==`.
bool operator==(const Value& left, const Value& right);

struct List {
  /// A generator is what `map`, `select` and their kin give: it is true even when empty, and has no length.
  enum class Kind : std::uint8_t { list, tuple, generator };

  std::vector<Value> items;
  Kind kind = Kind::list;
  int depth = 0;  // set by Value
};

/// Keeps its entries in the order they came.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);
  void clear();

  const std::vector<Entry>& entries() const { return entries_; }
  /// (key, value) tuples.
  std::vector<Value> pairs() const;
  /// The greatest depth of anything ever set.
  int depth() const { return depth_; }

 private:
  static constexpr size_t kMostUnindexed = 16;

  std::optional<size_t> position(const Value& key) const;

  std::vector<Entry> entries_;
  std::unordered_map<std::string_view, size_t> index_;  // string keys past the first kMostUnindexed entries
  int depth_ = 0;
};

/// Owned by the render and not by values, since it may come to hold itself.
struct Namespace {
  Dict attributes;
};

struct Function {
  std::function<Value(const Arguments&)> call;
  int depth = 0;  // of the values that `call` holds
};

/// The variable `loop`.
struct Loop {
  std::shared_ptr<const List> list;
  std::int64_t index = 0;
};

}  // namespace headway::text::jinja
