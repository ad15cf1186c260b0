#pragma once

// A command is a struct of arguments, which command_line.cpp fills, and an `execute` that returns
// whether its checks passed. Bad input is thrown.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "dagmill/draw.hpp"
#include "dagmill/evaluator.hpp"
#include "dagmill/io.hpp"
#include "dagmill/options.hpp"
#include "dagmill/rows.hpp"
#include "dagmill/training.hpp"

namespace dagmill::cli {

struct ModelFile {
  std::filesystem::path path;
  LoadOptions options;
};

struct RowFile {
  std::filesystem::path path;  ///< Empty where it is optional and was left out.
  ReadOptions options;
};

struct RunCommand {
  ModelFile model;
  RowFile input;
  Options options;
  std::filesystem::path output = "-";
  RowFormat output_format = RowFormat::automatic;
  bool header = false;
  bool categories = false;
};

/// What `verify` and `bench` share.
struct Comparison {
  ModelFile model;
  RowFile input;
  Options options;
  std::vector<Device> devices;  ///< Empty for all that the machine has.
  std::optional<double> tolerance;
  std::uint64_t seed = 0;
};

struct VerifyCommand : Comparison {
  std::optional<std::size_t> rows;
};

struct BenchCommand : Comparison {
  std::vector<std::size_t> batches;
  double seconds = 0.3;
  bool profile = false;
};

struct InspectCommand {
  ModelFile model;
  Options options;
  std::size_t rows = 65'536;
  bool json = false;
  std::optional<CompiledForm> form;  ///< To print in place of the report.
};

struct DrawCommand {
  ModelFile model;
  std::filesystem::path output;
  DrawOptions options;
};

struct SavedModel {
  std::filesystem::path architecture;
  std::filesystem::path checkpoint;  ///< Empty for none.
};

struct ConvertCommand {
  ModelFile model;
  SavedModel output;
  bool unroll = false;
};

struct GenerateCommand {
  std::string name;
  std::uint64_t seed = 0;
  SavedModel output;
};

struct TrainCommand {
  ModelFile model;
  RowFile input;
  std::filesystem::path targets;
  std::filesystem::path output;
  Options options;
  FitOptions fit;
  std::optional<Loss> loss;
  std::optional<bool> keep_zeros;
};

bool execute(const RunCommand& command);
bool execute(const VerifyCommand& command);
bool execute(const BenchCommand& command);
bool execute(const InspectCommand& command);
bool execute(const DrawCommand& command);
bool execute(const ConvertCommand& command);
bool execute(const GenerateCommand& command);
bool execute(const TrainCommand& command);

}  // namespace dagmill::cli
