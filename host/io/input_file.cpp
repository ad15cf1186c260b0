#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"
#include "host/io/descriptor.hpp"
#include "host/io/file.hpp"
#include "host/io/system_failure.hpp"
#include "host/io/text.hpp"

namespace dagmill::io {

std::string format_extension(const std::filesystem::path& path) {
  const std::string last = lower_case(path.extension().string());
  return last == ".gz" ? lower_case(path.stem().extension().string()) : last;
}

void InputFile::Closer::operator()(gzFile_s* stream) const { gzclose(stream); }

InputFile::InputFile(const std::filesystem::path& path)
    : name_(path == "-" ? "standard input" : path.string()),
      descriptor_(path == "-" ? duplicate(STDIN_FILENO) : open_file(path.c_str(), O_RDONLY)) {
  if (descriptor_ < 0) system_failure(name_, "open");
  stream_.reset(gzdopen(descriptor_, "rb"));
  if (!stream_) {
    close(descriptor_);
    throw std::bad_alloc();
  }
  gzbuffer(stream_.get(), 1U << 16);
  version_ = current_version();
  if (version_ && lseek(descriptor_, 0, SEEK_CUR) == 0) stored_bytes_ = version_->bytes;
}

// None for a pipe, a device, or a file that shows no size, as those of /proc.
std::optional<InputFile::Version> InputFile::current_version() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) system_failure(name_, "read");
  if (S_ISDIR(status.st_mode)) system_failure(name_, "read", EISDIR);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return std::nullopt;
  return Version{status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

// Text that is cut or rewritten under a reader may still parse.
void InputFile::check_unchanged() const {
  if (!version_) return;
  const std::optional<Version> now = current_version();
  if (now == version_) return;
  refuse(name_, ": the file was ", !now || now->bytes < version_->bytes ? "cut off" : "changed",
         " while it was read. Let the program that writes it finish first.");
}

InputFile::InputFile(std::string name, std::string bytes)
    : name_(std::move(name)), ahead_(std::move(bytes)) {}

std::optional<std::uint64_t> InputFile::remaining() const {
  const std::uint64_t ahead = ahead_.size() - ahead_used_;
  if (!stream_) return ahead;
  if (!stored_bytes_ || gzdirect(stream_.get()) == 0) return std::nullopt;
  const auto position = static_cast<std::uint64_t>(gztell(stream_.get()));
  return *stored_bytes_ - std::min(position, *stored_bytes_) + ahead;
}

std::optional<double> InputFile::progress() const {
  if (!stored_bytes_) return std::nullopt;
  return static_cast<double>(gzoffset(stream_.get())) / static_cast<double>(*stored_bytes_);
}

std::string_view InputFile::peek(std::size_t count) {
  if (stream_ && ahead_.size() - ahead_used_ < count) {
    ahead_.erase(0, std::exchange(ahead_used_, 0));
    const std::size_t held = ahead_.size();
    ahead_.resize(count);
    ahead_.resize(held + read_stream(std::span(ahead_).subspan(held)));
  }
  return std::string_view(ahead_).substr(ahead_used_, count);
}

std::size_t InputFile::read(std::span<char> buffer) {
  if (buffer.empty()) return 0;
  const std::size_t copied = ahead_.copy(buffer.data(), buffer.size(), ahead_used_);
  ahead_used_ += copied;
  return stream_ ? copied + read_stream(buffer.subspan(copied)) : copied;
}

std::size_t InputFile::read_stream(std::span<char> buffer) {
  const std::size_t count = gzfread(buffer.data(), 1, buffer.size(), stream_.get());
  if (count == buffer.size()) return count;
  int code = Z_OK;
  gzerror(stream_.get(), &code);
  if (code != Z_ERRNO) check_unchanged();
  switch (code) {
    case Z_OK:
      return count;
    case Z_ERRNO:
      system_failure(name_, "read");
    case Z_MEM_ERROR:
      throw std::bad_alloc();
    case Z_BUF_ERROR:
      refuse(name_, ": the gzip file is cut off. Copy or download it again.");
    default:
      refuse(name_, ": the gzip file is damaged. Copy or download it again.");
  }
}

std::string InputFile::read_rest() {
  if (const auto size = remaining()) {
    if (*size > limits::kFileBytes) {
      refuse(name_, ": its ", *size, " bytes are past the limit of ", limits::kFileBytes >> 30,
             " GiB for a file that is held in memory.");
    }
    std::string bytes(*size, '\0');
    bytes.resize(read(bytes));
    check_unchanged();
    return bytes;
  }

  // In pieces, so that nothing is copied before the size is known to be within the limit.
  constexpr std::size_t kPiece = std::size_t{1} << 18;
  std::vector<std::string> pieces;
  std::size_t size = 0;
  do {
    std::string& piece = pieces.emplace_back(kPiece, '\0');
    piece.resize(read(piece));
    size += piece.size();
    if (size > limits::kUnpackedBytes) {
      refuse(name_, ": past the limit of ", limits::kUnpackedBytes >> 20,
             " MiB for gzip or a pipe that is held in memory. Unpack it to a plain file first.");
    }
  } while (pieces.back().size() == kPiece);
  std::string bytes;
  bytes.reserve(size);
  for (std::string& piece : pieces) bytes += std::string(std::move(piece));
  return bytes;
}

std::string read_file(const std::filesystem::path& path) { return InputFile(path).read_rest(); }

bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::path way = std::filesystem::relative(path, folder, error);
  return !way.empty() && *way.begin() != "..";
}

}  // namespace dagmill::io
