#include "dagmill/rows.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "host/io/file.hpp"
#include "tests/io/scratch.hpp"

namespace dagmill {
namespace {

using testing::ElementsAre;

class Rows : public InScratchFolder {
 protected:
  std::vector<double> read(std::string_view name, std::string_view content,
                           const RowSchema& schema = {}) {
    const Matrix<double> rows = read_rows<double>(put(name, content), schema);
    return {rows.values().begin(), rows.values().end()};
  }

  template <typename T, typename Bits>
  void expect_round_trip(const char* name) {
    Matrix<T> rows(5000, 13);
    std::mt19937_64 random(1);
    for (T& value : rows.values()) {
      value = std::bit_cast<T>(static_cast<Bits>(random()));
      if (std::isnan(value)) value = -T{0};
    }
    rows(0, 0) = INFINITY;
    rows(0, 1) = 7.038531e-26F;  // Its shortest digits, read as a double, round to another float.
    write_rows(path(name), rows, {.threads = 3});
    const Matrix<T> back = read_rows<T>(path(name), {}, {.threads = 3});
    ASSERT_EQ(back.rows(), rows.rows());
    ASSERT_EQ(back.columns(), rows.columns());
    EXPECT_EQ(std::memcmp(back.values().data(), rows.values().data(), rows.values().size_bytes()),
              0)
        << name;
  }
};

std::string npy(const std::string& descr, const std::string& shape, const std::string& values,
                const std::string& fortran = "False") {
  const std::string header =
      "{'descr': '" + descr + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header +
         values;
}

TEST_F(Rows, WrittenNumbersReadBackToTheSameBits) {
  for (const char* name : {"a.csv", "a.tsv.gz", "a.npy", "a.NPY.gz"}) {
    expect_round_trip<float, std::uint32_t>(name);
    expect_round_trip<double, std::uint64_t>(name);
  }
}

TEST_F(Rows, StacksWrittenInStepsLieMemberByMember) {
  for (const char* name : {"a.csv", "a.npy", "a.npy.gz"}) {
    RowWriter<double> writer(path(name), 1, {.members = 2});
    const double first[] = {1, 2, 4, 5};
    const double second[] = {3, 6};
    writer.write(StackView<const double>{{first, 2, 1}, 2});
    writer.write(StackView<const double>{{second, 1, 1}, 2});
    writer.commit();
    EXPECT_THAT(read(name, content_of(path(name))), ElementsAre(1, 2, 3, 4, 5, 6));
  }
  EXPECT_THAT(content_of(path("a.npy")), testing::HasSubstr("(2, 3, 1, )"));
}

TEST_F(Rows, NpyOfUnknownLengthGetsItsCountAtTheEnd) {
  const float strided[] = {1, 2, -1, 3, 4, -1};
  for (const char* name : {"a.npy", "a.npy.gz"}) {
    RowWriter<float> writer(path(name), 2);
    for (int step = 0; step < 2; ++step) writer.write(MatrixView<const float>{strided, 2, 2, 3});
    writer.commit();
    EXPECT_THAT(read(name, content_of(path(name)), {2}), ElementsAre(1, 2, 3, 4, 1, 2, 3, 4));
  }
}

TEST_F(Rows, NamesInAHeaderStayText) {
  write_rows(path("a.csv"), Matrix<float>(0, 4), {.header = {"=1+1", "a,\"b\"", "\x1b[2J", "-1"}});
  EXPECT_EQ(content_of(path("a.csv")), "'=1+1,\"a,\"\"b\"\"\",\\x1b[2J,-1\n");
}

TEST_F(Rows, NpyInAnyOrderAndShape) {
  using namespace std::string_literals;
  EXPECT_THAT(read("a", npy(">i2", "(1, 2)", "\1\0\xFF\xFE"s), {2}), ElementsAre(256, -2));
  EXPECT_THAT(read("a", npy("|u1", "(2, 3)", "\1\4\2\5\3\6", "True"), {3}),
              ElementsAre(1, 2, 3, 4, 5, 6));
  for (const std::size_t columns : {1, 3}) {
    EXPECT_THAT(read("a", npy("|u1", "(3,)", "\1\2\3"), {columns}), ElementsAre(1, 2, 3));
  }
  const RowSchema image = {.columns = 6, .shape = {1, 2, 3}};
  for (const char* shape : {"(1, 1, 2, 3)", "(1, 2, 3)", "(2, 3)", "(1, 6)", "(6,)"}) {
    EXPECT_THAT(read("a", npy("|u1", shape, "\1\2\3\4\5\6"), image), ElementsAre(1, 2, 3, 4, 5, 6));
  }
  EXPECT_THAT([&] { read("a", npy("|u1", "(1, 3, 2)", "\1\2\3\4\5\6"), image); },
              fails_with("Transpose"));
}

TEST_F(Rows, FaultyNpyIsRefused) {
  const std::pair<std::string, const char*> cases[] = {
      {npy("|u1", "(2, 2)", "abc"), "cut off"},
      {npy("|u1", "(1, 2)", "abc"), "more than one array"},
      {npy("|u1", "(1, 3)", "abc"), "it has to be [rows, 2]"},
      {npy("<f8", "(100000000000, 2)", ""), "cut off"},
      {npy("<f8", "(100000000000, 2)", "", "True"), "cut off"},
      {npy("<f8", "(9000000000000000000, 2)", ""), "no file can hold"},
      {npy("<f8", "(-1, 2)", ""), "malformed"},
      {npy("<c8", "(0, 2)", ""), "not a real number"},
      {npy("|O", "(0, 2)", ""), "not a real number"},
      {"1,2\n", "not an .npy file"},
  };
  for (const auto& [content, message] : cases) {
    for (const char* name : {"a.npy", "a.npy.gz"}) {
      io::write_file(path(name), content);
      EXPECT_THAT([&] { read_rows<float>(path(name), {2}); }, fails_with(message)) << name;
    }
  }
}

TEST_F(Rows, MatrixMarketInEveryForm) {
  const auto mtx = [&](const std::string& rest) {
    return read("a", "%%MatrixMarket matrix " + rest);
  };
  EXPECT_THAT(mtx("coordinate real general\n%\n\n2 2 3\n2 1 1.5\n1 2 -1\n2 1 1\n"),
              ElementsAre(0, -1, 2.5, 0));
  EXPECT_THAT(mtx("Coordinate Pattern Symmetric\r\n2 2 2\r\n1 1\r\n2 1\r\n"),
              ElementsAre(1, 1, 1, 0));
  EXPECT_THAT(mtx("coordinate integer skew-symmetric\n2 2 1\n2 1 3"), ElementsAre(0, -3, 3, 0));
  EXPECT_THAT(mtx("array real general\n2 2\n1\n2\n0\n4\n"), ElementsAre(1, 0, 2, 4));
  EXPECT_THAT(mtx("array real symmetric\n2 2\n1\n2\n3\n"), ElementsAre(1, 2, 2, 3));
  EXPECT_THAT(mtx("array real skew-symmetric\n3 3\n1\n2\n3\n"),
              ElementsAre(0, -1, -2, 1, 0, -3, 2, 3, 0));

  const std::pair<const char*, const char*> faults[] = {
      {"coordinate real general\n2 2 4000000000\n1 1 1\n", "cut off after 1 of 4000000000"},
      {"coordinate real general\n2 2 1\n1 1 1\n2 2 1\n", "line 4: the file goes on"},
      {"coordinate real general\n2 2 1\n0 1 1\n", "line 3: the row is \"0\""},
      {"coordinate real general\n2 2 1\n1 3 1\n", "line 3: the column is \"3\""},
      {"coordinate real general\n2 2 1\n1 1\n", "line 3: expected a row, a column and a value"},
      {"coordinate complex general\n", "\"complex\""},
      {"array real symmetric\n2 3\n", "square"},
  };
  for (const auto& [rest, message] : faults) EXPECT_THAT([&] { mtx(rest); }, fails_with(message));
}

TEST_F(Rows, AreNotWrittenUnderTheNameOfAnotherFormat) {
  const Matrix<float> rows(1, 1);
  EXPECT_THAT([&] { write_rows(path("a.XLSX"), rows); }, fails_with("as .npy or CSV"));
  EXPECT_THAT(files(), ElementsAre());
}

TEST_F(Rows, TriplesAreToldByNameAlone) {
  const char* text = "2\t1\t5\n1\t2\t1\n2\t1\t0.5\n";
  EXPECT_THAT(read("sparse-images-3.tsv", text, {3}), ElementsAre(0, 1, 0, 5.5, 0, 0));
  EXPECT_THAT(read("table.tsv", text, {3}), ElementsAre(2, 1, 5, 1, 2, 1, 2, 1, 0.5));
  EXPECT_THAT(read("sparse-images-2", "row;column;value\n1;2;0,5\n", {2}), ElementsAre(0, 0.5));
  EXPECT_THAT([&] { read("sparse-images-1", text, {1}); }, fails_with("column 2"));
  EXPECT_THAT([&] { read("sparse-images-2", "1,,2,3\n", {2}); }, fails_with("line 1"));
}

TEST_F(Rows, SparseFilesHaveOneDecimalMark) {
  const auto triples = [&](const std::string& text) { return read("sparse-images-2", text, {2}); };
  EXPECT_THAT(triples("1 1 1,234\n1 2 5,5\n"), ElementsAre(1.234, 5.5));
  EXPECT_THAT(triples("1;1;1,234\n"), ElementsAre(1.234, 0));
  EXPECT_THAT(triples("1 1 1,234.5\n1 2 5.5\n"), ElementsAre(1234.5, 5.5));
  for (const char* text :
       {"1 1 1,234\n1 2 5.5\n", "1;1;5.5\n1;2;1,234\n", "1 1 1.234\n1 2 5,5\n"}) {
    EXPECT_THAT([&] { triples(text); }, fails_with("does not have the file's decimal mark"));
  }
  for (const char* text : {"1 1,000 3\n", "1 1 1,234\n"}) {
    EXPECT_THAT([&] { triples(text); }, fails_with("a decimal comma or a thousands separator"));
  }
  EXPECT_EQ(read_rows<double>(path("sparse-images-2"), {2}, {.decimal = ','})(0, 0), 1.234);
  EXPECT_THAT([&] { read("a", "%%MatrixMarket matrix array real general\n2 1\n1,234\n5.5\n"); },
              fails_with("line 3"));
}

TEST_F(Rows, AClaimedSizeIsNotHeldInMemory) {
  for (const std::string size : {"1000000000 1", "1 1000000000", "1000000 1000"}) {
    EXPECT_THAT([&] { read("sparse-images-1", size + " 7\n"); }, fails_with("the file claims"));
  }
  io::write_file(path("a.npy.gz"), npy("<f8", "(1, 1000000000)", ""));
  EXPECT_THAT([&] { read_rows<float>(path("a.npy.gz")); }, fails_with("cut off"));
  EXPECT_THAT(read("a", npy("<f8", "(0, 1000000000)", "")), ElementsAre());
  EXPECT_THAT(read("a", npy("<f8", "(1000000000000, 0)", "")), ElementsAre());
}

TEST_F(Rows, AFileThatChangesWhileItIsReadIsRefused) {
  std::string text;
  for (int row = 0; row < 500'000; ++row) text += "1,2\n";
  Matrix<float> rows(600'000, 2);
  for (const auto& [later, message] :
       {std::pair{text.substr(0, text.size() / 2), "a.csv: the file was cut off while it was read"},
        {"", "cut off while"},
        {"3,4\n" + text, "changed while"}}) {
    RowReader reader(put("a.csv", text));
    put("a.csv", later);
    EXPECT_THAT([&] { reader.read(rows.view()); }, fails_with(message));
  }
  RowReader reader(put("a.csv", text));
  io::write_file(path("a.csv"), "3,4\n");  // Another file takes the name, and ours stays whole.
  EXPECT_EQ(reader.read(rows.view()), 500'000U);
}

TEST_F(Rows, NeverReceiveWhatIsPrintedToAClosedStream) {
  const auto write = [&] {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(stream);
    RowWriter<float> writer(path("a.csv.gz"), 1, {.members = 2});
    const float values[] = {1, 2};
    writer.write(StackView<const float>{{values, 1, 1}, 2});
    const int status = fcntl(0, F_GETFD) + fcntl(1, F_GETFD) + fcntl(2, F_GETFD) == -3 ? 0 : 1;
    writer.commit();
    _exit(status);
  };
  EXPECT_EXIT(write(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(io::read_file(path("a.csv.gz")), "1\n2\n");
}

TEST_F(Rows, SparseRowsTakeMemoryOnlyForTheirEntries) {
  RowReader reader(put("sparse-images-1", "1000000000 1 1\n3 1 7\n"));
  EXPECT_EQ(reader.rows(), 1'000'000'000U);
  Matrix<float> rows(2, 1);
  reader.read(rows.view());
  reader.read(rows.view());
  EXPECT_THAT(std::vector(rows.values().begin(), rows.values().end()), ElementsAre(7, 0));
}

}  // namespace
}  // namespace dagmill
