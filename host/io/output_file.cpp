#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <csignal>
#include <random>
#include <utility>
#include <vector>

#include "host/graph/message.hpp"
#include "host/io/descriptor.hpp"
#include "host/io/file.hpp"
#include "host/io/system_failure.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kGatherBytes = std::size_t{1} << 16;

// Where the links lead, whether or not a file is there yet. Empty if the path is not one to
// replace: a device, a FIFO, or an open descriptor such as /dev/stdout.
fs::path replaceable_target(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::none) system_failure(path, "create", error.value());
  if (fs::exists(status) && !fs::is_regular_file(status)) return {};

  fs::path target = fs::absolute(path, error);
  while (fs::is_symlink(target, error)) {
    const fs::path folder = fs::canonical(target.parent_path(), error);
    if (folder.native().starts_with("/proc/")) return {};
    target = folder / fs::read_symlink(target, error);
  }
  return target;
}

fs::path temporary_beside(const fs::path& target) {
  std::random_device entropy;
  return target.parent_path() / concat(".dagmill-", std::hex, entropy(), entropy(), ".part");
}

std::string descriptor_path(int descriptor) { return concat("/proc/self/fd/", descriptor); }

void write_all(int descriptor, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) system_failure(name, "write");
    if (count > 0) bytes.remove_prefix(count);
  }
}

// Renames that are undone unless they are kept. Signals to this thread wait until it ends.
class Renames {
 public:
  Renames() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &old_mask_);
  }
  Renames(const Renames&) = delete;
  Renames& operator=(const Renames&) = delete;
  ~Renames() {
    for (; !done_.empty(); done_.pop_back()) {
      // Past an undoing that fails, the next could put an old file beside a new one.
      if (rename(done_.back().to.c_str(), done_.back().from.c_str()) != 0) break;
    }
    pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
  }

  /// Returns false, and leaves errno set, if it fails.
  bool add(const fs::path& from, const fs::path& to) {
    if (rename(from.c_str(), to.c_str()) != 0) return false;
    done_.push_back({from, to});
    return true;
  }
  void keep() { done_.clear(); }

 private:
  struct Rename {
    fs::path from;
    fs::path to;
  };

  std::vector<Rename> done_;
  sigset_t old_mask_{};
};

}  // namespace

OutputFile::OutputFile(const fs::path& path)
    : name_(path == "-" ? "standard output" : path.string()) {
  try {
    if (path == "-") {
      descriptor_ = duplicate(STDOUT_FILENO);
    } else if (target_ = replaceable_target(path); target_.empty()) {
      descriptor_ = open_file(path.c_str(), O_WRONLY | O_APPEND | O_NOCTTY);
    } else {
      open_replacement();
    }
    if (descriptor_ < 0) system_failure(name_, "create");

    if (lower_case(path.extension().string()) == ".gz") {
      packer_ = gzdopen(duplicate(descriptor_), "wb1");
      if (packer_ == nullptr) system_failure(name_, "create");
    }
  } catch (...) {
    discard();
    throw;
  }
}

OutputFile::~OutputFile() { discard(); }

void OutputFile::open_replacement() {
  struct stat old = {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  // A rename needs no right to the file itself, but a read-only file is meant to be kept.
  if (replaces && faccessat(AT_FDCWD, target_.c_str(), W_OK, AT_EACCESS) != 0) {
    system_failure(name_, "replace");
  }
  const mode_t mode = replaces ? 0600 : 0666;

#ifdef O_TMPFILE
  // A file without a name leaves nothing behind, even after a kill. Naming it takes /proc.
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = open_file(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY, mode);
  }
#endif
  if (descriptor_ < 0) {
    const fs::path temporary = temporary_beside(target_);
    descriptor_ = open_file(temporary.c_str(), O_CREAT | O_EXCL | O_WRONLY, mode);
    if (descriptor_ < 0) system_failure(name_, "create");
    temporary_ = temporary;
  }
  if (replaces) {
    // Only root can keep another's ownership. The group's rights never pass to another group.
    const bool same_group = fchown(descriptor_, old.st_uid, old.st_gid) == 0 ||
                            fchown(descriptor_, static_cast<uid_t>(-1), old.st_gid) == 0;
    fchmod(descriptor_, old.st_mode & (same_group ? 0777 : 0707));
  }
}

void OutputFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (packer_ != nullptr) {
    if (gzfwrite(bytes.data(), 1, bytes.size(), packer_) != bytes.size()) {
      system_failure(name_, "write");
    }
    return;
  }
  if (pending_.size() + bytes.size() > kGatherBytes) flush();
  if (bytes.size() >= kGatherBytes) {
    write_all(descriptor_, bytes, name_);
  } else {
    pending_ += bytes;
  }
}

void OutputFile::flush() {
  write_all(descriptor_, pending_, name_);
  pending_.clear();
}

void OutputFile::rewrite_start(std::string_view bytes) {
  flush();
  if (pwrite(descriptor_, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    system_failure(name_, "write");
  }
}

void OutputFile::finish_writing() {
  flush();
  if (packer_ != nullptr && gzclose(std::exchange(packer_, nullptr)) != Z_OK) {
    system_failure(name_, "write");
  }
}

void OutputFile::sync() {
  finish_writing();
  if (!target_.empty() && fsync(descriptor_) != 0 && errno != EINVAL) {
    system_failure(name_, "write");
  }
}

void OutputFile::close_under_temporary_name() {
  finish_writing();
  if (!target_.empty() && temporary_.empty()) {
    const fs::path temporary = temporary_beside(target_);
    if (linkat(AT_FDCWD, descriptor_path(descriptor_).c_str(), AT_FDCWD, temporary.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
      system_failure(name_, "create");
    }
    temporary_ = temporary;
  }
  // A network file system may report a full disk only now.
  if (close(std::exchange(descriptor_, -1)) != 0) system_failure(name_, "write");
}

void OutputFile::commit() {
  close_under_temporary_name();
  if (!target_.empty() && rename(temporary_.c_str(), target_.c_str()) != 0) {
    system_failure(name_, "replace");
  }
  temporary_.clear();
}

void OutputFile::commit_together(std::initializer_list<OutputFile*> files) {
  for (OutputFile* file : files) file->sync();
  Renames renames;
  for (OutputFile* file : files) file->close_under_temporary_name();
  std::vector<fs::path> old_files;
  for (const OutputFile* file : files) {
    if (file->target_.empty()) continue;
    old_files.push_back(temporary_beside(file->target_));
    if (!renames.add(file->target_, old_files.back()) && errno != ENOENT) {
      system_failure(file->name_, "replace");
    }
  }
  for (const OutputFile* file : files) {
    if (file->target_.empty() || renames.add(file->temporary_, file->target_)) continue;
    system_failure(file->name_, "replace");
  }
  renames.keep();
  for (OutputFile* file : files) file->temporary_.clear();
  for (const fs::path& old : old_files) unlink(old.c_str());
}

void OutputFile::rehearse(const fs::path& path, std::string_view bytes) {
  // Its reader would take the rehearsal for the content.
  if (std::error_code ignored; fs::is_fifo(path, ignored)) return;
  OutputFile file(path);
  if (file.target_.empty()) return;
  file.write(bytes);
  file.sync();
  file.close_under_temporary_name();
}

void OutputFile::discard() noexcept {
  if (packer_ != nullptr) gzclose(packer_);
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void write_file(const fs::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.sync();
  file.commit();
}

}  // namespace dagmill::io
