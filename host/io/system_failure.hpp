#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "dagmill/errors.hpp"

namespace dagmill::io {

/// Throws a FileError such as "out.npy: cannot write: No space left on device".
[[noreturn]] inline void system_failure(const std::string& name, const char* action,
                                        int code = errno) {
  throw FileError(name + ": cannot " + action + ": " + std::generic_category().message(code));
}

}  // namespace dagmill::io
