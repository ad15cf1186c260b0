#include "host/io/file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <thread>

#include "dagmill/limits.hpp"
#include "dagmill/printable.hpp"
#include "host/io/dtype.hpp"
#include "tests/io/scratch.hpp"

namespace dagmill::io {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using Files = InScratchFolder;

std::string long_text() {
  std::string text;
  for (int line = 0; line < 100'000; ++line) text += std::to_string(line * 7919) + '\n';
  return text;
}

TEST_F(Files, GzipIsPackedByNameAndUnpackedByContent) {
  write_file(path("a.gz"), long_text());
  EXPECT_THAT(content_of(path("a.gz")), testing::StartsWith("\x1f\x8b"));
  fs::rename(path("a.gz"), path("a"));
  EXPECT_TRUE(read_file(path("a")) == long_text());
}

TEST_F(Files, CutOffOrDamagedGzipIsRefused) {
  write_file(path("a.gz"), long_text());
  std::string packed = content_of(path("a.gz"));
  for (const std::size_t size : {std::size_t{5}, packed.size() / 2, packed.size() - 1}) {
    EXPECT_THAT([&] { read_file(put("cut.gz", packed.substr(0, size))); }, fails_with("cut off"));
  }
  packed[packed.size() - 6] ^= 1;
  EXPECT_THAT([&] { read_file(put("bad.gz", packed)); }, fails_with("damaged"));
}

TEST_F(Files, GzipPastTheLimitIsRefused) {
  write_file(path("a.gz"), std::string(std::size_t{1} << 20, '0'));
  const std::string member = content_of(path("a.gz"));
  std::string members;
  for (std::uint64_t count = 0; count <= limits::kUnpackedBytes >> 20; ++count) members += member;
  EXPECT_THAT([&] { read_file(put("large.gz", members)); }, fails_with("limit of 512 MiB"));
}

TEST_F(Files, PeekedBytesStayUnread) {
  InputFile file(put("a", "abcdef"));
  EXPECT_EQ(file.peek(2), "ab");
  EXPECT_EQ(file.remaining(), 6U);
  std::string three(3, ' ');
  EXPECT_EQ(file.read(three), 3U);
  EXPECT_EQ(file.peek(9), "def");
  EXPECT_EQ(three + file.read_rest(), "abcdef");
}

TEST_F(Files, SystemFailuresNameTheFileAndTheCause) {
  EXPECT_THAT([&] { read_file(path("absent")); },
              fails_with<FileError>("absent: cannot open: No such"));
  EXPECT_THAT([&] { read_file(path("")); }, fails_with<FileError>("Is a directory"));
  EXPECT_THAT([&] { write_file(path("no/a"), "x"); }, fails_with<FileError>("no/a: cannot create"));
  EXPECT_THAT([&] { write_file(path(""), "x"); }, fails_with<FileError>("Is a directory"));
  EXPECT_THAT([&] { write_file("/dev/full", "x"); }, fails_with<FileError>("No space left"));
}

TEST_F(Files, OutputAppearsOnlyOnCommit) {
  put("old", "kept");
  for (const char* name : {"old", "new"}) OutputFile(path(name)).write(long_text());
  EXPECT_THAT(files(), ElementsAre("old"));
  EXPECT_EQ(content_of(path("old")), "kept");
}

TEST_F(Files, OldFileSurvivesAKillInMidWrite) {
  put("old", "kept");
  const auto die = [&] {
    OutputFile file(path("old"));
    file.write(long_text());
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(content_of(path("old")), "kept");
}

TEST_F(Files, OldFileSurvivesAFullDisk) {
  for (const char* name : {"old", "old.gz"}) {
    put(name, "kept");
    const auto fill = [&] {
      const rlimit limit = {1000, 1000};
      setrlimit(RLIMIT_FSIZE, &limit);
      std::signal(SIGXFSZ, SIG_IGN);
      try {
        write_file(path(name), long_text());
      } catch (const FileError&) {
        _exit(7);
      }
    };
    EXPECT_EXIT(fill(), testing::ExitedWithCode(7), "");
    EXPECT_EQ(content_of(path(name)), "kept");
  }
  EXPECT_THAT(files(), ElementsAre("old", "old.gz"));
}

TEST_F(Files, FilesThatBelongTogetherAreAllReplacedOrNone) {
  put("first", "old");
  const auto write_all = [&](const auto& mishap) {
    fs::create_directory(path("folder"));
    OutputFile first(path("first"));
    OutputFile fresh(path("fresh"));
    OutputFile last(path("folder/last"));
    for (OutputFile* file : {&first, &fresh, &last}) file->write("new");
    mishap();
    OutputFile::commit_together({&first, &fresh, &last});
  };
  EXPECT_THROW(write_all([&] { fs::remove_all(path("folder")); }), FileError);
  EXPECT_THAT(files(), ElementsAre("first"));
  EXPECT_EQ(content_of(path("first")), "old");

  write_all([] {});
  EXPECT_THAT(files(), ElementsAre("first", "folder", "fresh"));
  EXPECT_EQ(content_of(path("first")) + content_of(path("folder/last")), "newnew");
}

TEST_F(Files, LinksAreFollowedAndPermissionsKept) {
  constexpr fs::perms kShared =
      fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_read;
  fs::permissions(put("target", "old"), kShared);
  fs::create_symlink("target", path("link"));
  fs::create_symlink("unborn", path("dangling"));
  write_file(path("link"), "new");
  write_file(path("dangling"), "born");
  EXPECT_TRUE(fs::is_symlink(path("link")));
  EXPECT_EQ(content_of(path("target")), "new");
  EXPECT_EQ(fs::status(path("target")).permissions(), kShared);
  EXPECT_EQ(content_of(path("unborn")), "born");

  fs::create_symlink("loop", path("loop"));
  EXPECT_THROW(write_file(path("loop"), "x"), FileError);
}

TEST_F(Files, ReadOnlyFileIsNotReplaced) {
  if (geteuid() == 0) GTEST_SKIP() << "root may write any file";
  fs::permissions(put("old", "kept"), fs::perms::owner_read);
  EXPECT_THAT([&] { write_file(path("old"), "new"); }, fails_with<FileError>("Permission denied"));
}

TEST_F(Files, FifosAndOpenDescriptorsAreWrittenDirectly) {
  ASSERT_EQ(mkfifo(path("fifo").c_str(), 0600), 0);
  const std::jthread writer([&] { write_file(path("fifo"), long_text()); });
  EXPECT_TRUE(read_file(path("fifo")) == long_text());
  EXPECT_TRUE(fs::is_fifo(path("fifo")));

  const int log = open(put("log", "first ").c_str(), O_WRONLY | O_APPEND);
  write_file("/dev/fd/" + std::to_string(log), "second");
  close(log);
  EXPECT_EQ(content_of(path("log")), "first second");
}

TEST(Dtype, HalfPrecisionWidensExactly) {
  const std::array<std::uint16_t, 7> bits = {0x3C00, 0xC100, 0x0001, 0x0400,
                                             0x7BFF, 0xFC00, 0x7E00};
  std::array<double, 7> values{};
  decode(Dtype::float16, bits.data(), values, std::endian::native);
  EXPECT_THAT(values, ElementsAre(1, -2.5, 0x1p-24, 0x1p-14, 65504, -INFINITY, testing::IsNan()));
  decode(Dtype::bfloat16, "\x80\x3F\x20\xC0", std::span(values).first(2));
  EXPECT_THAT(std::vector(values.begin(), values.begin() + 2), ElementsAre(1, -2.5));
}

TEST(Printable, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("größe 入力"), "größe 入力");
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\x9b|\xc2\x9b|\xe5\x85"), "\\x9b|\\xc2\\x9b|\\xe5\\x85");
}

}  // namespace
}  // namespace dagmill::io
