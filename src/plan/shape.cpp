#include "plan/shape.h"

#include <fmt/format.h>

#include <regex>

namespace wheelmill {
namespace {

constexpr std::size_t kMaxLength = 2000;  // std::regex recurses on every character.

}  // namespace

bool has_shape(const std::string& text, const Shape& shape) {
  return text.size() <= kMaxLength && std::regex_match(text, std::regex(shape.pattern));
}

std::string shaped(const Value& value, const Shape& shape) {
  std::string text(trim(value.text()));
  if (text.size() > kMaxLength) {
    value.fail(value.key() + " is too long",
               fmt::format("keep it under {} characters", kMaxLength));
  }
  if (!has_shape(text, shape)) {
    value.fail(fmt::format("{} cannot be \"{}\"", value.key(), text), shape.advice);
  }
  return text;
}

std::string shaped_or(const Value& table, std::string_view key, const Shape& shape,
                      const std::string& fallback) {
  const auto* value = table.find(key);
  return value == nullptr ? fallback : shaped(*value, shape);
}

Strings shaped_list(const Value& table, std::string_view key, const Shape& shape) {
  Strings texts;
  for (const auto& item : table.items_at(key)) texts.push_back(shaped(item, shape));
  return texts;
}

}  // namespace wheelmill
