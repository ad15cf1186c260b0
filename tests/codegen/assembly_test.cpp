// What NVIDIA's assembler makes of the generated code. The conformance suite checks its results.

#include <elf.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>

#include "dagmill/evaluator.hpp"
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
  double instructions = 0;
  std::size_t spilled_bytes = 0;
};

template <typename T = float>
MachineCode assemble(const Model& model, int architecture, bool is_baked = true) {
  const Member member =
      compile(model, {Device::cpu(), sizeof(T) == 4 ? Precision::float32 : Precision::float64});
  const std::span<const T> weights = member.weights.as<T>();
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
    code.instructions += static_cast<double>(count_instructions(read_file(stem + ".cubin")));
  }
  for (const char* extension : {".ptx", ".cubin", ".log"}) fs::remove(stem + extension);
  return code;
}

class EveryArchitecture : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(, EveryArchitecture, testing::Values(75, 90, 120),
                         testing::PrintToStringParamName());

TEST_P(EveryArchitecture, AssemblesEveryKindOfNode) {
  for (const bool is_baked : {false, true}) {
    EXPECT_GT(assemble<float>(random_dag(), GetParam(), is_baked).instructions, 100);
    EXPECT_GT(assemble<double>(random_dag(), GetParam(), is_baked).instructions, 100);
  }
  EXPECT_GT(assemble<double>(random_dag({.inputs = 300}), GetParam()).instructions, 100);
}

TEST_P(EveryArchitecture, SpendsLittleBesideTheMultiplyAdds) {
  struct Case {
    Model model;
    double instructions_an_edge;
    std::size_t spilled_bytes = 0;
  };
  // Two layers of `dense` take all 128 registers, and a few spills cost less than fewer warps.
  const Case cases[] = {
      {generate("tiny"), 1.57},
      {irregular_net({.inputs = 32, .nodes = 200, .edges = 2000, .outputs = 8}), 1.21},
      {generate("dense"), 1.04, 64},
      {pruned_mlp({{1024, 160}, 0.1}), 1.15}};
  for (const auto& [model, instructions_an_edge, spilled_bytes] : cases) {
    const Summary size = Evaluator(model, {Device::cpu()}).summary();
    // Finding the row, the padding, and a small model's second path for rows that are not aligned.
    std::size_t fixed =
        32 + (model.input_count() < 64 ? model.input_count() + model.output_count() : 0);
    if (GetParam() < 80) fixed += size.nodes_kept;  // A ReLU that keeps NaN takes two instructions.
    const MachineCode code = assemble(model, GetParam());
    EXPECT_LE(
        (code.instructions - static_cast<double>(fixed)) / static_cast<double>(size.edges_kept),
        instructions_an_edge);
    EXPECT_LE(code.spilled_bytes, spilled_bytes);
  }
}

}  // namespace
}  // namespace dagmill
