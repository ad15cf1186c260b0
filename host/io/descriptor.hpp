#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

// A process may start with a standard stream closed. A file that took its number would receive all
// that is printed, so none of ours does. As the system's calls, these return -1 and set errno.

namespace dagmill::io {

/// Another descriptor for the same open file.
inline int duplicate(int descriptor) {
  return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

/// Takes what `open` returned, and renumbers it if it has to be.
inline int clear_of_streams(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const int moved = duplicate(descriptor);
  const int error = errno;
  close(descriptor);
  errno = error;
  return moved;
}

inline int open_file(const char* path, int flags, mode_t mode = 0) {
  return clear_of_streams(open(path, flags | O_CLOEXEC, mode));
}

}  // namespace dagmill::io
