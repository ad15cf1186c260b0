#include "host/codegen/listing.hpp"

#include <algorithm>

#include "host/codegen/order.hpp"
#include "host/graph/message.hpp"

namespace dagmill::codegen {
namespace {

// Code that outgrows the instruction cache arrives at one instruction in 6.5 cycles. A
// multiprocessor makes up for that only with many warps in step, and 16 still leave each thread 128
// registers.
constexpr std::size_t kCachedInstructions = 7000;
constexpr int kThreadsInStep = 512;
constexpr int kFreeThreads = 128;

// Past the registers the assembler spills, which costs little while each value feeds many nodes.
constexpr std::size_t kMostLiveBytes = 1024;
constexpr std::size_t kMostWholeInstructions = 50'000;
constexpr std::size_t kMostInstructions = 1'200'000;
constexpr std::uint32_t kMostSlots = 1 << 21;  // Their offsets have 31 bits.
constexpr std::size_t kModuleInstructions = 20'000;

template <typename T>
constexpr RegisterBudget kBudget{320 / sizeof(T), 128 / sizeof(T)};

std::size_t count_instructions(const Program& program, std::uint32_t wave) {
  constexpr std::size_t kForEachNode = 2;
  std::size_t count = 0;
  for (const Group& group : program.groups_of(wave)) {
    count += (group.fan_in + kForEachNode) * program.kinds[group.kind].width;
  }
  return count;
}

std::size_t count_instructions(const Program& program) {
  std::size_t count = 0;
  for (std::uint32_t wave = 0; wave < program.wave_count(); ++wave) {
    count += count_instructions(program, wave);
  }
  return count;
}

template <typename T>
bool is_whole(const Program& program) {
  return program.slot_count * sizeof(T) <= kMostLiveBytes &&
         count_instructions(program) <= kMostWholeInstructions;
}

// A wave's code reads its sources from L2, and groups already share their loads without it.
template <typename T>
bool gains_by_waves(const Program& program) {
  constexpr double kFewestEdgesForALoad = 2.3;
  constexpr std::uint64_t kFewestEdgesInAWave = 4000;
  return 2 * program.grouped_edge_count < program.edge_count &&
         program.edge_count >= kFewestEdgesInAWave * program.wave_count() &&
         static_cast<double>(program.edge_count) >=
             kFewestEdgesForALoad * static_cast<double>(count_loads(program, kBudget<T>));
}

double seconds_to_compile(std::size_t instructions) {
  return 0.03 + 9e-5 * static_cast<double>(instructions);
}

}  // namespace

template <typename T>
Outlook outlook(const Program& program) {
  const std::size_t instructions = count_instructions(program);
  if (instructions > kMostInstructions || program.slot_count > kMostSlots) return {};
  Outlook result{.is_whole = is_whole<T>(program),
                 .is_possible = true,
                 .compile_seconds = seconds_to_compile(instructions)};
  result.is_promising = result.is_whole || gains_by_waves<T>(program);

  std::size_t longest = result.is_whole ? instructions : kModuleInstructions;
  for (std::uint32_t wave = 0; wave < program.wave_count(); ++wave) {
    longest = std::max(longest, count_instructions(program, wave));
  }
  result.longest_module_seconds = seconds_to_compile(std::min(longest, instructions));

  // A node has a bias, and may have a scale, a shift and a gain.
  const std::size_t fields = std::ranges::any_of(program.kinds, &Kind::affine) ? 4 : 1;
  const std::size_t weights = program.edge_count + fields * program.node_count;
  result.takes_weights =
      result.is_whole && sizeof(RowsArgument) + weights * sizeof(T) <= kMostArgumentBytes;
  return result;
}

template <typename T>
Listing make_listing(const Program& program, std::span<const T> weights, int architecture) {
  Listing listing{.block_threads = kThreadsInStep};
  PtxModule<T> module(architecture);
  if (is_whole<T>(program)) {
    if (count_instructions(program) <= kCachedInstructions) listing.block_threads = kFreeThreads;
    listing.kernels.push_back({0, "rows"});
    listing.arguments =
        module.add_whole("rows", order_whole(program), weights, listing.block_threads);
    listing.modules.push_back(module.text());
    return listing;
  }

  std::size_t instructions = 0;
  for (std::uint32_t wave = 0; wave < program.wave_count(); ++wave) {
    const std::vector<Routine> routines = order_wave(program, wave, kBudget<T>);
    const Listing::Kernel& kernel = listing.kernels.emplace_back(Listing::Kernel{
        listing.modules.size(), concat("wave", wave), static_cast<unsigned>(routines.size())});
    module.add_wave(kernel.name, routines, weights, program.slot_count, listing.block_threads);
    instructions += count_instructions(program, wave);
    if (instructions < kModuleInstructions && wave + 1 < program.wave_count()) continue;
    listing.modules.push_back(std::exchange(module, PtxModule<T>(architecture)).text());
    instructions = 0;
  }
  return listing;
}

template Outlook outlook<float>(const Program&);
template Outlook outlook<double>(const Program&);
template Listing make_listing(const Program&, std::span<const float>, int);
template Listing make_listing(const Program&, std::span<const double>, int);

}  // namespace dagmill::codegen
