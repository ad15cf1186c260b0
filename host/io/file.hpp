#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

struct gzFile_s;

namespace dagmill::io {

/// The lower-case extension that tells a file's format: `.csv` for `a.CSV` and for `a.csv.gz`.
std::string format_extension(const std::filesystem::path& path);

/// A file or pipe, read from front to back. Gzip is told by content and unpacked on the way.
///
/// Throws FileError if the system fails, and InputError if the gzip is damaged or cut off, or if
/// the file turns out, at its end, to have changed since it was opened.
class InputFile {
 public:
  /// `-` is standard input.
  explicit InputFile(const std::filesystem::path& path);
  /// Bytes that are already in memory, taken as they are.
  InputFile(std::string name, std::string bytes);

  /// For messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// The bytes left to read. Unknown for gzip and pipes.
  [[nodiscard]] std::optional<std::uint64_t> remaining() const;
  /// The share of the stored bytes that has been read. Unknown for pipes.
  [[nodiscard]] std::optional<double> progress() const;

  /// The next `count` bytes, or all that are left, which stay unread. Valid until the next call.
  std::string_view peek(std::size_t count);
  /// Fills `buffer` and returns its size, or less at the end of the file.
  std::size_t read(std::span<char> buffer);
  /// All that is left. Throws InputError past `limits::kFileBytes`, or for gzip and pipes past
  /// `limits::kUnpackedBytes`.
  std::string read_rest();

 private:
  struct Closer {
    void operator()(gzFile_s* stream) const;
  };

  /// What a write to a regular file changes.
  struct Version {
    std::int64_t bytes;
    std::int64_t seconds;
    std::int64_t nanoseconds;
    friend bool operator==(const Version&, const Version&) = default;
  };

  std::size_t read_stream(std::span<char> buffer);
  [[nodiscard]] std::optional<Version> current_version() const;
  void check_unchanged() const;

  std::string name_;
  std::unique_ptr<gzFile_s, Closer> stream_;   ///< Null if all the bytes are in `ahead_`.
  int descriptor_ = -1;                        ///< The stream's.
  std::optional<Version> version_;             ///< As it was opened.
  std::optional<std::uint64_t> stored_bytes_;  ///< For a regular file.
  std::string ahead_;                          ///< Taken from the stream by `peek`.
  std::size_t ahead_used_ = 0;
};

/// The whole of a file, unpacked, within the limits of `InputFile::read_rest`.
std::string read_file(const std::filesystem::path& path);

/// Whether an existing `path` is in `folder` or below it, once symbolic links are followed.
bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder);

/// A file that appears whole, on `commit`, or not at all. Until then an existing one is untouched,
/// whatever ends the process. Throws FileError.
///
/// A symbolic link is followed, and a replaced file keeps its permissions. A name that ends in
/// `.gz` is packed. Devices, FIFOs and `-` (standard output) cannot be replaced, so they are
/// written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  [[nodiscard]] const std::string& name() const { return name_; }
  void write(std::string_view bytes);
  template <typename T>
  void write_array(std::span<const T> values) {
    write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }

  [[nodiscard]] bool can_rewrite() const { return !target_.empty() && packer_ == nullptr; }
  /// Replaces the first bytes that were written. Requires `can_rewrite()`.
  void rewrite_start(std::string_view bytes);

  /// Waits until the bytes are on the disk. Nothing is written after it.
  void sync();
  /// Gives the file its name. Without `sync`, a power cut soon after may still cost its content.
  void commit();
  /// Syncs and commits files that belong together. If that fails, all the old ones stay.
  ///
  /// No system call renames two files. So the old ones are first moved to hidden names, and a
  /// SIGKILL within these few calls leaves them there, but never an old file beside a new one.
  static void commit_together(std::initializer_list<OutputFile*> files);

  /// Throws what writing `bytes` to `path` would throw now, and changes nothing.
  static void rehearse(const std::filesystem::path& path, std::string_view bytes);

 private:
  void open_replacement();
  void close_under_temporary_name();
  void flush();
  void finish_writing();
  void discard() noexcept;

  std::string name_;
  std::filesystem::path target_;     ///< What `commit` replaces; empty if written directly.
  std::filesystem::path temporary_;  ///< Empty while the new file has no name.
  int descriptor_ = -1;
  gzFile_s* packer_ = nullptr;
  std::string pending_;  ///< Small writes, gathered.
};

/// Writes, syncs and commits an OutputFile.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace dagmill::io
