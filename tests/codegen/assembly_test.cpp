// What NVIDIA's assembler makes of the generated code. The conformance suite checks its results.

#include <elf.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "dagmill/generate.hpp"
#include "host/codegen/listing.hpp"
#include "host/runtime/member.hpp"

namespace dagmill {
namespace {

namespace fs = std::filesystem;

std::string read_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

// Each takes 16 bytes.
std::size_t count_instructions(const std::string& elf) {
  Elf64_Ehdr header{};
  std::memcpy(&header, elf.data(), sizeof header);
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    Elf64_Shdr section{};
    std::memcpy(&section, &elf.at(header.e_shoff + i * header.e_shentsize), sizeof section);
    if ((section.sh_flags & SHF_EXECINSTR) != 0) bytes += section.sh_size;
  }
  return bytes / 16;
}

struct MachineCode {
  double instructions_an_edge = 0;
  std::size_t spilled_bytes = 0;
};

template <typename T = float>
MachineCode assemble(const Model& model, int architecture, bool is_baked = true) {
  const Member member =
      compile(model, {Device::cpu(), sizeof(T) == 4 ? Precision::float32 : Precision::float64});
  const std::span<const T> weights = std::get<std::vector<T>>(member.weights);
  const std::string stem = testing::TempDir() + "dagmill_assembly_" + std::to_string(getpid());
  MachineCode code;
  for (const std::string& module :
       codegen::make_listing(member.program(), weights.first(is_baked ? weights.size() : 0),
                             architecture)
           .modules) {
    std::ofstream(stem + ".ptx") << module;
    const std::string command = DAGMILL_PTXAS " -v -arch=sm_" + std::to_string(architecture) +
                                " '" + stem + ".ptx' -o '" + stem + ".cubin' 2>'" + stem + ".log'";
    const int status = std::system(command.c_str());
    const std::string log = read_file(stem + ".log");
    if (status != 0) throw std::runtime_error(log);
    EXPECT_THAT(log, testing::Not(testing::HasSubstr("warning")));
    const std::regex spill(R"((\d+) bytes spill stores)");
    for (std::sregex_iterator match(log.begin(), log.end(), spill); match != std::sregex_iterator();
         ++match) {
      code.spilled_bytes += std::stoul((*match)[1]);
    }
    code.instructions_an_edge +=
        static_cast<double>(count_instructions(read_file(stem + ".cubin"))) /
        static_cast<double>(member.program().edge_count);
  }
  for (const char* extension : {".ptx", ".cubin", ".log"}) fs::remove(stem + extension);
  return code;
}

class EveryArchitecture : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, EveryArchitecture, testing::Values(75, 90, 120),
                         testing::PrintToStringParamName());

TEST_P(EveryArchitecture, AssemblesEveryKindOfNode) {
  for (const bool is_baked : {false, true}) {
    EXPECT_GT(assemble<float>(random_dag(), GetParam(), is_baked).instructions_an_edge, 1);
    EXPECT_GT(assemble<double>(random_dag(), GetParam(), is_baked).instructions_an_edge, 1);
  }
  EXPECT_GT(assemble<double>(random_dag({.inputs = 300}), GetParam()).instructions_an_edge, 1);
}

TEST_P(EveryArchitecture, SpendsLittleBesideTheMultiplyAdds) {
  const std::pair<Model, double> cases[] = {
      {generate("tiny"), 1.57},
      {irregular_net({.inputs = 32, .nodes = 200, .edges = 2000, .outputs = 8}), 1.21},
      {generate("dense"), 1.04},
      {pruned_mlp({{1024, 160}, 0.1}), 1.14}};
  for (const auto& [model, most] : cases) {
    const MachineCode code = assemble(model, GetParam());
    EXPECT_LE(code.instructions_an_edge, most);
    EXPECT_EQ(code.spilled_bytes, 0);
  }
}

}  // namespace
}  // namespace dagmill
