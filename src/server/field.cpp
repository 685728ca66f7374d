#include "server/field.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "engine/request.h"

namespace headway::server {
namespace {

bool is_object(const Json& value) { return value.is_object(); }
bool is_array(const Json& value) { return value.is_array(); }
bool is_string(const Json& value) { return value.is_string(); }
bool is_true_or_false(const Json& value) { return value.is_boolean(); }
bool is_number(const Json& value) { return value.is_number(); }
bool is_whole(const Json& value) { return value.is_number() && value == std::floor(value.get<double>()); }
bool fits_64_bits(const Json& value) { return value.is_number_integer(); }

}  // namespace

Field::Field(std::shared_ptr<const Json> value, std::string path) : value_(std::move(value)), path_(std::move(path)) {
  if (value_ && value_->is_null()) value_.reset();
}

Field Field::parse(std::string_view text) {
  auto body = std::make_shared<const Json>(parse_json(text));
  if (!body->is_object()) fail<engine::InvalidRequest>("the body must be a JSON object");
  return {std::move(body), ""};
}

Field Field::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
  if (!value_ || !expect(is_object, "an object").contains(key)) return {nullptr, std::move(path)};
  return {{value_, &value_->at(key)}, std::move(path)};
}

Field Field::first_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (Field member = (*this)[key]) return member;
  }
  return (*this)[*keys.begin()];
}

bool Field::is_text() const { return value_ && value_->is_string(); }

bool Field::is_list() const { return value_ && value_->is_array(); }

bool Field::is_boolean() const { return value_ && value_->is_boolean(); }

size_t Field::size() const { return expect(is_array, "an array").size(); }

Field Field::item(size_t index) const {
  return {{value_, &expect(is_array, "an array").at(index)}, fmt::format("{}[{}]", path_, index)};
}

std::vector<std::string> Field::keys() const {
  std::vector<std::string> keys;
  for (const auto& member : expect(is_object, "an object").items()) keys.push_back(member.key());
  return keys;
}

const std::string& Field::text() const { return expect(is_string, "a string").get_ref<const std::string&>(); }

std::vector<std::string> Field::texts() const {
  std::vector<std::string> texts(size());
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = item(i).text();
  return texts;
}

double Field::number() const { return expect(is_number, "a number").get<double>(); }

int Field::integer() const {
  using Range = std::numeric_limits<int>;
  const auto value = expect(is_whole, "a whole number").get<double>();
  return static_cast<int>(std::clamp<double>(value, Range::min(), Range::max()));
}

std::uint64_t Field::bits() const { return expect(fits_64_bits, "a 64-bit integer").get<std::uint64_t>(); }

bool Field::boolean_or(bool absent) const {
  return value_ ? expect(is_true_or_false, "true or false").get<bool>() : absent;
}

std::string Field::object_text() const { return to_text(expect(is_object, "an object")); }

bool Field::equals(std::string_view json_text) const { return value_ && *value_ == parse_json(json_text); }

void Field::refuse(std::string_view complaint) const { fail<engine::InvalidRequest>("'{}' {}", path_, complaint); }

const Json& Field::expect(bool (*is_kind)(const Json&), std::string_view kind) const {
  if (!value_) refuse("is required");
  if (!is_kind(*value_)) refuse(fmt::format("must be {}", kind));
  return *value_;
}

}  // namespace headway::server
