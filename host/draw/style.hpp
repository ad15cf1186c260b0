#pragma once

#include <optional>
#include <string_view>

// What the SVG and DOT pictures have in common. The two signs differ to colour-blind readers too.

namespace dagmill::picture {

inline constexpr std::string_view kPositive = "#2b6cb0";
inline constexpr std::string_view kNegative = "#dd6b20";
inline constexpr std::string_view kNeutral = "#a0aec0";
inline constexpr std::string_view kInk = "#1a202c";
inline constexpr std::string_view kFaintInk = "#718096";
inline constexpr std::string_view kNodeFill = "#f7fafc";
inline constexpr std::string_view kInputFill = "#e6f4ea";
inline constexpr std::string_view kOutputFill = "#efe7fb";

inline std::string_view edge_colour(std::optional<double> weight) {
  if (weight.value_or(0) > 0) return kPositive;
  return weight.value_or(0) < 0 ? kNegative : kNeutral;
}

}  // namespace dagmill::picture
