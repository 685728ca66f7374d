#include "server/sampling_fields.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "chat/sampler_order.h"

namespace headway::server {
namespace {

double read_amount(const Field& amount) {
  if (!amount.is_boolean()) return amount.number();
  if (amount.boolean_or(false)) amount.refuse("must be a number, or false to ban the token");
  return -INFINITY;
}

chat::Bias read_pair(const Field& pair) {
  if (pair.size() != 2) pair.refuse("must be a pair of a token id or a text, and a bias");
  const Field target = pair.item(0);
  if (target.is_text()) return {target.text(), read_amount(pair.item(1))};
  return {target.integer(), read_amount(pair.item(1))};
}

chat::Bias read_member(const std::string& key, const Field& amount) {
  Token token = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
  if (key.empty() || end != key.data() + key.size()) return {key, read_amount(amount)};
  if (error != std::errc{}) amount.refuse("is no token's id");
  return {token, read_amount(amount)};
}

void read(const Field& field, double& value) { value = field.number(); }
void read(const Field& field, int& value) { value = field.integer(); }
void read(const Field& field, std::uint64_t& value) { value = field.bits(); }
void read(const Field& field, bool& value) { value = field.boolean_or(false); }
void read(const Field& field, std::vector<std::string>& texts) { texts = field.texts(); }

void read(const Field& field, std::vector<chat::Bias>& biases) {
  if (field.is_list()) {
    for (size_t i = 0; i < field.size(); ++i) biases.push_back(read_pair(field.item(i)));
  } else {
    for (const std::string& key : field.keys()) biases.push_back(read_member(key, field[key]));
  }
}

void read(const Field& field, chat::SamplerOrder& order) {
  const std::vector<std::string> names = field.is_text() ? std::vector<std::string>{} : field.texts();
  try {
    order = field.is_text() ? chat::order_from_letters(field.text()) : chat::order_from_names(names);
  } catch (const Error& error) {
    field.refuse(error.what());
  }
}

int read_count(const Field& field) {
  const int count = field ? field.integer() : 0;
  if (count < 0 || count > ops::kMaxLikeliest) field.refuse(fmt::format("must be from 0 to {}", ops::kMaxLikeliest));
  return count;
}

}  // namespace

chat::SamplingChoice read_sampling(const Field& body) {
  chat::SamplingChoice choice;
  chat::SamplingChoice::for_each_setting([&](std::string_view name, auto member) {
    if (const Field field = body[name]) read(field, (choice.*member).emplace());
  });
  return choice;
}

std::optional<int> read_likeliest(const Field& body) {
  const Field logprobs = body["logprobs"];
  const Field top = body["top_logprobs"];
  if (logprobs.is_boolean() && logprobs.boolean_or(false)) return read_count(top ? top : body["n_probs"]);
  if (read_count(top) > 0) top.refuse("needs 'logprobs' to be true");
  if (const int count = read_count(body["n_probs"]); count > 0) return count;
  return logprobs && !logprobs.is_boolean() ? std::optional(read_count(logprobs)) : std::nullopt;
}

}  // namespace headway::server
