#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dagmill/errors.hpp"

namespace dagmill::cli {

/// Declares the options of one command. What a setter throws is bad usage.
class Syntax {
 public:
  explicit Syntax(CLI::App& app) : app_(app) {}

  CLI::Option* option(const std::string& names, const std::string& value, const std::string& help,
                      const std::function<void(const std::string&)>& set) {
    const auto set_all = [=](const CLI::results_t& texts) {
      try {
        for (const std::string& text : texts) set(text);
      } catch (const InputError& error) {
        throw CLI::ValidationError(names, error.what());
      }
      return true;
    };
    return in_group(app_.add_option(names, set_all, help)->type_name(value));
  }

  CLI::Option* flag(const std::string& names, const std::string& help, bool& target) {
    return in_group(app_.add_flag(names, target, help));
  }

  template <typename Target>
  CLI::Option* path(const std::string& names, const std::string& value, const std::string& help,
                    Target& target) {
    return option(names, value, help, [&target](const std::string& text) {
      if (text.empty()) throw InputError("the name is empty");
      target = text;
    });
  }

  template <typename T, typename Target>
  CLI::Option* choice(const std::string& names, const std::string& help, Target& target,
                      const std::vector<std::pair<std::string, T>>& choices) {
    std::string words;
    for (const auto& [word, meaning] : choices) words += (words.empty() ? "" : "|") + word;
    return option(names, words, help, [=, &target](const std::string& text) {
      const auto found = std::ranges::find(choices, text, &std::pair<std::string, T>::first);
      if (found == choices.end()) throw InputError("\"" + text + "\" is not one of " + words);
      target = found->second;
    });
  }

  template <typename T, typename Target>
  void number(const std::string& names, const std::string& value, const std::string& help,
              Target& target, std::optional<T> least = {}) {
    option(names, value, help,
           [=, &target](const std::string& text) { target = parse(text, least); });
  }

  template <typename T>
  static T parse(const std::string& text, std::optional<T> least = {}) {
    T value{};
    const char* last = text.data() + text.size();
    const auto [end, error] =
        std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), last, value);
    if (error != std::errc{} || end != last || std::isnan(value) || value < least.value_or(value)) {
      throw InputError("\"" + text + "\" is not a " + (std::is_integral_v<T> ? "whole " : "") +
                       "number" +
                       (least ? " from " + std::to_string(static_cast<int>(*least)) + " on" : ""));
    }
    return value;
  }

  /// Heads the options that follow in the help.
  void group(std::string title) { group_ = std::move(title); }

 private:
  CLI::Option* in_group(CLI::Option* option) const { return option->group(group_); }

  CLI::App& app_;
  std::string group_ = "Options";
};

}  // namespace dagmill::cli
