#pragma once

#include <cstdint>

/// The largest inputs that dagmill accepts. Anything past one is refused with an InputError.
namespace dagmill::limits {

/// Inputs, node values, parameters and constants: each is counted apart.
inline constexpr std::uint64_t kValues = (std::uint64_t{1} << 30) - 1;
/// Edges of one model's scalar nodes, counting every use of a shared source list.
inline constexpr std::uint64_t kEdges = 4'200'000'000;
/// Bytes of a plain file that is held in memory: a model, a checkpoint or sparse rows.
inline constexpr std::uint64_t kFileBytes = std::uint64_t{64} << 30;
/// Bytes that such a file may unpack to from gzip, or bring through a pipe.
inline constexpr std::uint64_t kUnpackedBytes = std::uint64_t{512} << 20;
/// Bytes in one line of CSV.
inline constexpr std::uint64_t kLineBytes = std::uint64_t{64} << 20;
/// Edges and values that the tensor nodes of a network compute for one row.
inline constexpr std::uint64_t kTensorEdges = 1'000'000'000'000;
inline constexpr std::uint64_t kTensorNodes = kValues;
/// Edges and nodes that tensor nodes are unrolled to: for gradients, or for one position of a
/// stage.
inline constexpr std::uint64_t kUnrolledEdges = 2'000'000'000;
inline constexpr std::uint64_t kUnrolledNodes = 20'000'000;
/// Numbers that the stages of a network hold at once, for one row or a few.
inline constexpr std::uint64_t kFrameValues = kValues;
/// Places that its stages list: one for each tap and position of each different window or gather.
inline constexpr std::uint64_t kPathEntries = std::uint64_t{1} << 29;
/// Elements of the kernel of a convolution or a pooling, for one channel.
inline constexpr std::uint64_t kWindowTaps = std::uint64_t{1} << 22;
/// Elements of one tensor that is not a strided view, and the axes of any.
inline constexpr std::uint64_t kTensorElements = std::uint64_t{1} << 27;
inline constexpr std::uint64_t kTensorRank = 32;
/// Bytes of an architecture or checkpoint that is saved as JSON.
inline constexpr std::uint64_t kJsonBytes = std::uint64_t{1} << 30;
/// Bytes of a safetensors file's header, as its specification has it.
inline constexpr std::uint64_t kSafetensorsHeaderBytes = 100'000'000;
/// Nodes of one layer in a folder of sparse layers.
inline constexpr std::uint64_t kLayerWidth = std::uint64_t{1} << 23;
/// Numbers that are worked on while an ONNX file is imported: shapes, indices and other constants.
inline constexpr std::uint64_t kImportNumbers = std::uint64_t{1} << 26;
/// Cells in one line of CSV.
inline constexpr std::uint64_t kLineCells = 4'000'000;
/// Values that a file declares, that would be held in memory, and that nothing in it uses: a
/// model's inputs or unset parameters, or the empty rows of a sparse file that is read whole.
inline constexpr std::uint64_t kUnusedValues = std::uint64_t{1} << 26;
/// Terms of one median.
inline constexpr std::uint64_t kMedianTerms = 4096;
/// Nesting of brackets and calls in an expression, and of lists and objects in JSON.
inline constexpr int kNesting = 128;

}  // namespace dagmill::limits
