#include <ctime>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/error.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"

namespace headway::text::jinja {
namespace {

constexpr size_t kLongestTime = 1024;

Value range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind({{"start"}, {"stop", None{}}, {"step", 1}});
  const std::int64_t start = second.is_none() ? 0 : first.integer();
  const std::int64_t stop = (second.is_none() ? first : second).integer();
  const std::int64_t step = third.integer();
  if (step == 0) fail("the step of a range cannot be zero");
  List list;
  for (__int128_t i = start; step > 0 ? i < stop : i > stop; i += step) {
    if (std::ssize(list.items) == kMaxRangeLength) fail("the range is longer than the limit of {}", kMaxRangeLength);
    list.items.emplace_back(static_cast<std::int64_t>(i));
  }
  return list;
}

Dict make_dict(const Arguments& arguments) {
  if (arguments.positional.size() > 1) fail("expected at most one dict, and arguments by name");
  Dict dict = arguments.positional.empty() ? Dict() : arguments.positional[0].dict();
  for (const auto& [key, value] : arguments.named.entries()) dict.set(key, value);
  return dict;
}

Value raise_exception(const Arguments& arguments) { throw RaisedException(to_string(arguments.only("message"))); }

Value strftime_now(const Arguments& arguments) {
  const Value format = arguments.only("format");
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::string text(kLongestTime, '\0');
  text.resize(std::strftime(text.data(), text.size(), format.text().c_str(), &local));
  if (text.empty() && !format.text().empty()) fail("the time is longer than the limit of {} bytes", kLongestTime);
  return text;
}

}  // namespace

Dict global_functions(std::deque<Namespace>& namespaces) {
  Dict globals;
  globals.set("range", Function{range});
  globals.set("dict", Function{make_dict});
  globals.set("namespace", Function{[&namespaces](const Arguments& arguments) {
                Namespace& made = namespaces.emplace_back(Namespace{make_dict(arguments)});
                spend_bytes(sizeof(made) + made.attributes.entries().size() * sizeof(Dict::Entry));
                return &made;
              }});
  globals.set("raise_exception", Function{raise_exception});
  globals.set("strftime_now", Function{strftime_now});
  return globals;
}

}  // namespace headway::text::jinja
