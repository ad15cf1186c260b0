#pragma once

#include <stdexcept>

namespace dagmill {

/// The base of everything that dagmill throws. The message says where, what, and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A model, checkpoint, row or argument is malformed, does not fit, or is past a limit.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The operating system could not open, read or write a file.
class FileError : public Error {
 public:
  using Error::Error;
};

/// A device is absent or has failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace dagmill
