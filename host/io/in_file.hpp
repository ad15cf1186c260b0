#pragma once

#include <string>

#include "dagmill/errors.hpp"

namespace dagmill::io {

/// Runs `work`, and puts `name` before the message of any InputError that it throws.
template <typename Work>
auto in_file(const std::string& name, Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError(name + ": " + error.what());
  }
}

}  // namespace dagmill::io
