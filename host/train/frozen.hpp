#pragma once

#include <span>
#include <string>
#include <vector>

#include "dagmill/architecture.hpp"

namespace dagmill {

/// For each parameter, whether a pattern names it; `*` stands for any text. Throws InputError for a
/// pattern that names none.
std::vector<bool> find_frozen(std::span<const Parameter> parameters,
                              std::span<const std::string> patterns);

}  // namespace dagmill
