#include "cli/values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

#include "base/ascii.h"

namespace headway::cli {
namespace {

template <class T>
std::optional<T> parse(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

int read_integer(std::string_view text, int least, int most) {
  if (const auto value = parse<int>(text); value && *value >= least && *value <= most) return *value;
  fail("expected a whole number from {} to {}", least, most);
}

std::optional<int> read_count(std::string_view text, int most) {
  const int count = read_integer(text, -1, most);
  return count > 0 ? std::optional(count) : std::nullopt;
}

double read_number(std::string_view text) {
  if (const auto value = parse<double>(text); value && std::isfinite(*value)) return *value;
  fail("expected a number");
}

std::uint64_t read_seed(std::string_view text) {
  if (text == "-1") return std::numeric_limits<std::uint64_t>::max();
  if (const auto seed = parse<std::uint64_t>(text)) return *seed;
  fail("expected a whole number of up to 64 bits, or -1");
}

bool read_switch(std::string_view text) {
  return read_word<bool>(text, {{"1", true},
                                {"on", true},
                                {"true", true},
                                {"enabled", true},  //
                                {"0", false},
                                {"off", false},
                                {"false", false},
                                {"disabled", false}});
}

std::vector<std::string> read_list(std::string_view text) {
  std::vector<std::string> items;
  for (const auto part : std::views::split(text, ',')) {
    if (const std::string_view item = trimmed({part.begin(), part.end()}); !item.empty()) items.emplace_back(item);
  }
  return items;
}

engine::DeviceChoice read_device(std::string_view text) {
  using enum engine::DeviceChoice::Kind;
  constexpr std::string_view kCuda = "cuda";
  if (is_word(text, "auto")) return {automatic};
  if (is_word(text, "none") || is_word(text, "cpu")) return {cpu};
  if (is_word(text.substr(0, kCuda.size()), kCuda)) {
    if (const auto index = parse<std::uint8_t>(text.substr(kCuda.size()))) return {cuda, *index};
  }
  fail("expected auto, none (the CPU) or one card, such as CUDA0");
}

chat::Bias read_bias(std::string_view text) {
  if (const size_t sign = text.find_first_of("+-"); sign != std::string_view::npos) {
    const auto token = parse<Token>(text.substr(0, sign));
    const auto amount = parse<double>(text.substr(text[sign] == '+' ? sign + 1 : sign));
    if (token && amount && *amount < INFINITY) return {*token, *amount};
  }
  fail("expected a token's id and a signed number, such as 15043+1 or 15043-inf");
}

std::string read_escaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_escape = text[i] == '\\' && i + 1 < text.size();
    const size_t control = is_escape ? std::string_view("nrt").find(text[++i]) : std::string_view::npos;
    plain += control == std::string_view::npos ? text[i] : "\n\r\t"[control];
  }
  return plain;
}

bool is_word(std::string_view text, std::string_view lower_case_word) { return lower_case(text) == lower_case_word; }

bool is_one_of(std::string_view text, std::string_view list) {
  const auto number = parse<double>(text);
  return std::ranges::any_of(read_list(list), [&](const std::string& item) {
    return is_word(text, item) || (number && number == parse<double>(item));
  });
}

}  // namespace headway::cli
