#include "bench/native/spec.hpp"

#include <charconv>
#include <sstream>

#include "dagmill/errors.hpp"

namespace dagmill::bench {
namespace {

std::vector<std::string> split(std::string_view text, char separator) {
  std::istringstream stream{std::string(text)};
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

template <typename T>
T parse(const std::string& key, const std::string& text) {
  T value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) throw InputError(key + " cannot be '" + text + "'");
  return value;
}

}  // namespace

Spec::Spec(std::string_view text) : kind_(text.substr(0, text.find(':'))) {
  if (kind_.size() == text.size()) return;
  for (const std::string& setting : split(text.substr(kind_.size() + 1), ',')) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string::npos) throw InputError("'" + setting + "' is not key=value");
    values_[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
}

std::string Spec::text(const std::string& key) {
  const auto entry = values_.extract(key);
  return entry ? entry.mapped() : "";
}

double Spec::number(const std::string& key, double otherwise) {
  return values_.contains(key) ? parse<double>(key, text(key)) : otherwise;
}

std::size_t Spec::size(const std::string& key, std::size_t otherwise) {
  return values_.contains(key) ? parse<std::size_t>(key, text(key)) : otherwise;
}

std::vector<std::size_t> Spec::sizes(const std::string& key, std::vector<std::size_t> otherwise) {
  if (!values_.contains(key)) return otherwise;
  std::vector<std::size_t> sizes;
  for (const std::string& part : split(text(key), 'x')) {
    sizes.push_back(parse<std::size_t>(key, part));
  }
  return sizes;
}

void Spec::finish() const {
  if (!values_.empty()) {
    throw InputError(kind_ + " has no setting '" + values_.begin()->first + "'");
  }
}

}  // namespace dagmill::bench
