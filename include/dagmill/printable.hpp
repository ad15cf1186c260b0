#pragma once

#include <string>
#include <string_view>

namespace dagmill {

/// Names and messages hold text from files. This makes it safe to show on a terminal: control
/// characters, and bytes that are not UTF-8, become escapes such as `\x1b`.
std::string printable(std::string_view text);

}  // namespace dagmill
