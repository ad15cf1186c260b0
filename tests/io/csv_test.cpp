#include <cmath>
#include <vector>

#include "dagmill/limits.hpp"
#include "dagmill/rows.hpp"
#include "tests/io/scratch.hpp"

namespace dagmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Csv : public InScratchFolder {
 protected:
  std::vector<double> read(std::string_view text) {
    notices.clear();
    options.notice = [&](std::string_view notice) { notices += notice; };
    const Matrix<double> rows = read_rows<double>(put("rows.csv", text), schema, options);
    return {rows.values().begin(), rows.values().end()};
  }
  auto reading(std::string_view text) {
    return [this, text] { read(text); };
  }

  RowSchema schema = {.columns = 2, .names = {"mass", "speed"}};
  ReadOptions options;
  std::string notices;
};

TEST_F(Csv, EveryEverydayFormGivesTheSameRows) {
  for (const char* text : {
           "1.5,-2\n3,0.25\n",
           "1.5,-2\r\n3,0.25",
           "1.5,-2\r3,0.25\r",
           "\uFEFF1.5,-2\n3,0.25\n",
           "\xEF\xBB\xBFspeed,mass\n-2,1.5\n0.25,3\n",
           " 1.5 , -2 \n+3, 2.5E-1\n",
           "1,5;-2\n3;0,25\n",
           "1.5;-2\n3;.25\n",
           "1,5\t-2\n3\t0,25\n",
           "1,5 -2,0\n3,0 0,25\n",
           "  1.5   -2\n  3 \t 0.25  \n",
           "1.5|-2\n3|0.25\n",
           "\"1.5\",\"-2\"\n\"3\",\"0.25\"\n",
           "\"1,5\",-2\n3,\"0,25\"\n",
           "\n1.5,-2\n\n,\n \n3,0.25\n,\n\n",
           "1.5,-2,\n3,0.25,\n",
           ",,\n,1.5,-2\n,3,0.25\n",
           "a,b\n1.5,-2\n3,0.25\n",
           "Trial 7 of 12\n1.5,-2\n3,0.25\n",
           "Results, 2026\n\nmass,speed\n1.5,-2\n3,0.25\n",
           "Results;\n2026-03-01;\n;\na;b\n1,5;-2\n3;0,25\n",
           "sep=;\nSPEED; Mass\n-2;1,5\n0,25;3\n",
           "# speed mass\n-2.0e+00 1.5e+00\n# a remark\n2.5e-01 3.0e+00\n",
           ",mass,speed\n0,1.5,-2\n1,3,0.25\n",
           ",0,1\n0,1.5,-2\n1,3,0.25\n",
           "\"\",\"a\",\"b\"\nfirst,1.5,-2\nsecond,3,0.25\n",
           "Unnamed: 0,a,b\n0,1.5,-2\n1,3,0.25\n",
           "note,speed,id,mass\n\"a, \"\"b\"\"\nc\",-2,,1.5\n# 5\" disk,0.25,x,3\n",
       }) {
    SCOPED_TRACE(text);
    EXPECT_NO_THROW(EXPECT_THAT(read(text), ElementsAre(1.5, -2, 3, 0.25)));
  }
}

TEST_F(Csv, FaultsNameTheLineAndColumn) {
  const std::pair<const char*, const char*> cases[] = {
      {"1,2\n3,\n", "line 2, column 2: the cell is empty"},
      {"1,\n3,4\n", "line 1, column 2: the cell is empty"},
      {",2\n3,4\n", "line 1, column 1: the cell is empty"},
      {",1\n,4\n", "line 1, column 1: the cell is empty"},
      {",0\n3,4\n", "line 1, column 1: the cell is empty"},
      {"1,2\n\n3\n", "line 3, column 2: the line has 1 column, but needs 2"},
      {"1\n2\n", "line 1, column 2: the line has 1 column"},
      {"1,2\n3,4,5\n", "line 2, column 3: the line has 3 columns"},
      {"1,2,3\n", "line 1, column 3: the line has 3 columns"},
      {"mass,speed\n1,2,3\n", "line 2, column 3"},
      {"1,x\n3,4\n", "line 1, column 2: \"x\" is not a number"},
      {"x,2\n3,4\n", "line 1, column 1: \"x\" is not a number"},
      {"NA,NA\n3,4\n", "line 1, column 1: \"NA\""},
      {"1,2\n#N/A,4\n", "line 2, column 1: \"#N/A\""},
      {"a,b\nkg,m/s\n3,4\n", "line 2, column 1: \"kg\""},
      {"5%,6%\n3,4\n", "line 1, column 1: \"5%\""},
      {"1,2\nmass,speed\n3,4\n", "line 2, column 1"},
      {"1\t\t2\n", "line 1, column 3"},
      {"1,\"2\n3,4\n", "line 1"},
      {"id,mass,speed\n\"a\nb\",1,2\nc,3,x\n", "line 4, column 3"},
      {"1,234\t2\n", "line 1, column 1: \"1,234\" may have a decimal comma or a thousands"},
      {"1,5;2\n1.234;3\n", "line 2, column 1: \"1.234\" does not have the file's decimal mark"},
      {"MASS,Mass,speed\n1,2,3\n", "columns 1 and 2 are both named \"mass\""},
      {"speed,weight\n1,2\n", "but not \"mass\""},
      {"0,1\n0.5,1.5\n2.5,3.5\n4.0,5.0\n", "may be a row or the header that pandas writes"},
      {",a\n0,7\n", "line 1, column 1: a column without a name is an index, which leaves 1 of"},
      {"", "the file is empty"},
      {"\"1,23.4\",2\n", "is not a number"},
      {"Dear reader\n", "no line up to here holds numbers"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(reading(text), fails_with(message)) << text;
  }
  EXPECT_THAT(reading({"\xFF\xFE"
                       "1\0,\0",
                       6}),
              fails_with("UTF-16"));
}

TEST_F(Csv, OptionsSettleWhatIsAmbiguous) {
  options.decimal = ',';
  EXPECT_THAT(read("1,234\t2\n"), ElementsAre(1.234, 2));
  EXPECT_THAT(read("\"1,234\",2\n"), ElementsAre(1.234, 2));
  options = {.header = true};
  EXPECT_THAT(read("0,1\n2,3\n"), ElementsAre(2, 3));
  options = {.header = false};
  EXPECT_EQ(read("0,1\n0.5,1.5\n2.5,3.5\n4.0,5.0\n").size(), 8U);
}

TEST_F(Csv, FormattingWithOneMeaningIsRead) {
  for (const char* text : {"\"1,234.5\",\u22122\n", "1.234,5;-2\n", "1\u00A0234,5\t-2\n"}) {
    EXPECT_THAT(read(text), ElementsAre(1234.5, -2)) << text;
  }
}

TEST_F(Csv, SaysWhatItLeavesOut) {
  read("label,speed,mass\ncat,1,2\n");
  EXPECT_THAT(notices, HasSubstr("left out: \"label\""));
  read("a,b\n1,2\n");
  EXPECT_THAT(notices, HasSubstr("line 1 is taken as a header"));
  read("1,2\n,\n");
  EXPECT_THAT(notices, HasSubstr("line 2"));
  read("mass,speed\n1,2\n");
  EXPECT_EQ(notices, "");
}

TEST_F(Csv, NamesAreMatchedWithCare) {
  schema.names = {"x", "X"};
  EXPECT_THAT(read("X,x\n1,2\n"), ElementsAre(2, 1));
  schema.names = {"угол", "Maß"};
  EXPECT_THAT(read("MAß,УГОЛ,\xFF\n1,2,3\n"), ElementsAre(2, 1));
  schema.names = {"-1", "-2"};
  EXPECT_THAT(read("-2,-1\n1,2\n"), ElementsAre(-2, -1, 1, 2));
  EXPECT_THAT(notices, HasSubstr("its numbers are the columns' names"));
  EXPECT_THAT(read(",-2,-1\n0,1,2\n"), ElementsAre(2, 1));
  schema.names = {"mass", "2020"};
  EXPECT_THAT(read("2020,Mass,mass\u00A0\n1,2,3\n"), ElementsAre(3, 1));
  schema.names = {};
  EXPECT_THAT(read("x[1],y,x[0]\n1,2,3\n"), ElementsAre(3, 1));
}

TEST_F(Csv, TellsOfAFirstLineThatPandasMayHaveWritten) {
  EXPECT_THAT(read("0,1\n5,7\n"), ElementsAre(0, 1, 5, 7));
  EXPECT_THAT(notices, HasSubstr("line 1 is taken as a row, but may be a header: pandas"));
  read("a,b\n0,1\n0.5,1.5\n2.5,3.5\n4.0,5.0\n");
  EXPECT_THAT(notices, testing::Not(HasSubstr("pandas")));
  schema = {.columns = 1};
  EXPECT_THAT(read("0\n0.5\n"), ElementsAre(0, 0.5));
  EXPECT_THAT(notices, HasSubstr("pandas"));
  options.header = false;
  read("0\n0.5\n");
  EXPECT_EQ(notices, "");
}

TEST_F(Csv, HasOneDecimalMarkHoweverLateItShows) {
  std::string whole;
  for (int row = 0; row < 100'000; ++row) whole += "1;2\n";
  EXPECT_EQ(read(whole + "1;1,234\n").back(), 1.234);
  EXPECT_THAT(reading(whole + "1,234;5.5\n"), fails_with("line 100001, column 1: \"1,234\""));
  EXPECT_THAT(reading(whole + "1.234;2\n" + whole + "0,5;2\n"), fails_with("decimal mark"));
}

TEST_F(Csv, OneColumn) {
  schema = {.columns = 1, .names = {"t"}};
  EXPECT_THAT(read("0\n\n1.5\n"), ElementsAre(0, 1.5));
  EXPECT_THAT(notices, HasSubstr("empty rows are left out, the first on line 2"));
  EXPECT_THAT(read("t\n0\n# a remark\n1.5\n\n"), ElementsAre(0, 1.5));
  EXPECT_EQ(notices, "");
  EXPECT_THAT(read("t\n0,5\n1,5\n2\n"), ElementsAre(0.5, 1.5, 2));
  EXPECT_THAT(read("0,05\n1,5\n"), ElementsAre(0.05, 1.5));
  EXPECT_THAT(read(",0\n0,7\n1,8\n"), ElementsAre(7, 8));
  EXPECT_THAT(reading("1,5\n2,5\n"), fails_with("--decimal"));
  EXPECT_THAT(reading("t\n1\n2,3\n4\n"), fails_with("line 3, column 2"));
  EXPECT_THAT(reading("\"\"\n1\n"), fails_with("line 1, column 1: the cell is empty"));
}

TEST_F(Csv, SpecialValuesAndEmptyFiles) {
  EXPECT_THAT(read("inf,-Infinity\nNaN,1e-999\nTrue,FALSE\n"),
              ElementsAre(INFINITY, -INFINITY, testing::IsNan(), 0, 1, 0));
  EXPECT_THAT(read("0,1\n1,0\n1,1\n0,0\n"), ElementsAre(0, 1, 1, 0, 1, 1, 0, 0));
  for (const char* text : {"mass,speed\n", "a,b\n"}) EXPECT_THAT(read(text), ElementsAre());
}

TEST_F(Csv, ThreadsReportTheFirstFaultAcrossBlocks) {
  std::string text = "id,mass,speed\r\n";
  for (int row = 0; row < 300'000; ++row) {
    text += row == 280'000 || row == 299'000 ? "a,1,?\r\n" : "\"a\r\nb\",1.25,2.5\r\n";
  }
  for (const int threads : {1, 4}) {
    options.threads = threads;
    EXPECT_THAT(reading(text), fails_with("line 560002, column 3"));
  }
}

TEST_F(Csv, LinesMayBeLongUpToTheLimit) {
  schema = {.columns = 200'000};
  std::string line = "1.5";
  for (std::size_t column = 1; column < schema.columns; ++column) line += ",1.5";
  EXPECT_TRUE(read("A title\n" + line + "\n" + line) == std::vector(2 * schema.columns, 1.5));
  EXPECT_THAT(reading(std::string(limits::kLineCells, ',')), fails_with("4000000 cells"));
  EXPECT_THAT(reading(std::string(limits::kLineBytes + 2, '1')), fails_with("line 1 is longer"));
}

}  // namespace
}  // namespace dagmill
