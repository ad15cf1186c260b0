#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "host/draw/survey.hpp"

// The words of a picture. They are printable UTF-8, and still need escaping for SVG or DOT.

namespace dagmill::picture {

/// Printable, and cut to at most `length` characters.
std::string shortened(std::string_view text, std::size_t length);
/// Characters, not bytes.
std::size_t length_of(std::string_view text);
/// To three digits.
std::string rounded(double number);
/// `12,345`.
std::string grouped(std::uint64_t count);
/// `1 node`, `12,345 nodes`.
std::string counted(std::uint64_t count, std::string_view noun);

/// A few characters for what a node computes: `relu`, `max → tanh`, `sin(3.14*x)`.
std::string function_label(const Survey& survey, std::uint32_t node);
std::string function_label(const Function& function);
/// The same in full, with the node's bias.
std::string function_detail(const Survey& survey, std::uint32_t node);
std::string input_name(const Architecture& architecture, std::uint32_t input);
std::string output_name(const Architecture& architecture, std::uint32_t output);

/// The model's name, if it has one, and its sizes. `depth` is like `3 waves`.
std::string heading(const Architecture& architecture, std::uint64_t nodes, std::string_view depth,
                    std::uint64_t edges);
std::string heading(const Survey& survey);

}  // namespace dagmill::picture
