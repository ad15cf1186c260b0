#include "dagmill/rows.hpp"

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
