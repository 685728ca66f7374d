#pragma once

// Readers of flags' values. Each fails with what it expected; the caller adds the flag and what was given.

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "chat/sampling.h"
#include "engine/options.h"

namespace headway::cli {

int read_integer(std::string_view text, int least, int most = std::numeric_limits<int>::max());
/// A count, or nothing for 0 or -1, which leave the choice to us.
std::optional<int> read_count(std::string_view text, int most = std::numeric_limits<int>::max());
double read_number(std::string_view text);
/// -1 gives all ones.
std::uint64_t read_seed(std::string_view text);
bool read_switch(std::string_view text);
/// Separated by commas.
std::vector<std::string> read_list(std::string_view text);
engine::DeviceChoice read_device(std::string_view text);
/// Such as 15043+1, or 15043-inf.
chat::Bias read_bias(std::string_view text);
/// With \n, \r and \t as in C. Any other character after a backslash stands for itself.
std::string read_escaped(std::string_view text);

bool is_word(std::string_view text, std::string_view lower_case_word);
/// Whether it is one of the lower-case words or the numbers in `list`, which commas separate.
bool is_one_of(std::string_view text, std::string_view list);

template <class T>
T read_word(std::string_view text, std::initializer_list<std::pair<std::string_view, T>> meanings) {
  std::string expected;
  for (const auto& [word, meaning] : meanings) {
    if (is_word(text, word)) return meaning;
    expected.append(expected.empty() ? "" : ", ").append(word);
  }
  fail("expected one of {}", expected);
}

}  // namespace headway::cli
