#include "host/runtime/recent_programs.hpp"

#include <algorithm>
#include <utility>

#include "host/compile/needed_work.hpp"

namespace dagmill {
namespace {

constexpr double kMarkedGain = 1.2;
// Beyond the two that alternating needs.
constexpr std::size_t kMostPrograms = 16;
constexpr std::size_t kMostBytes = std::size_t{256} << 20;

// In blocks of a fixed size, which the compiler vectorizes.
template <typename T>
std::size_t count_zeros(std::span<const T> weights) {
  constexpr std::size_t kBlock = 256;
  std::size_t zeros = 0;
  for (; weights.size() >= kBlock; weights = weights.subspan(kBlock)) {
    std::uint32_t in_block = 0;
    for (std::size_t i = 0; i < kBlock; ++i) in_block += weights[i] == 0 ? 1 : 0;
    zeros += in_block;
  }
  return zeros + static_cast<std::size_t>(std::ranges::count(weights, 0));
}

std::size_t zeros_of(const Member& member) {
  if (member.weights.stages) return count_zeros(member.model.theta());
  return std::visit([](const auto& weights) { return count_zeros(std::span(weights)); },
                    member.weights.packed);
}

// Each stage costs its weights, one by one or in groups with their zeros.
double work_of(const Staged& staged, const StageWeights& weights) {
  double work = 0;
  for (std::size_t index = 0; const Stage& stage : staged.plan.stages) {
    const double grouped = kGroupedEdgeCost * static_cast<double>(stage.body.parameter_count());
    work += stage.positions * std::min(static_cast<double>(weights.nonzeros[index++]), grouped);
  }
  return work;
}

double work_of(const Member& member) {
  const std::optional<Staged>& staged = member.executable().staged;
  if (staged && member.weights.stages) return work_of(*staged, *member.weights.stages);
  return std::visit(
      [&](const auto& weights) { return needed_work(member.program(), std::span(weights)); },
      member.weights.packed);
}

std::size_t bytes_of(const LoadedExecutable& loaded) {
  const auto bytes = [](const Program& program) {
    return program.bytes() + std::span(program.weight_refs).size_bytes();
  };
  const Executable& executable = loaded.executable;
  const std::optional<Program>& blocked = loaded.cpu_tape.blocked;
  return bytes(executable.program) + (blocked ? bytes(*blocked) : 0) +
         (executable.uniforms ? bytes(executable.uniforms->program) : 0) +
         executable.assumptions.values.size() + loaded.cpu_tape.stage_bytes(sizeof(Ref));
}

}  // namespace

Member RecentPrograms::bind(const Member& current, const Model& model, const Options& options) {
  if (entries_.empty()) entries_.push_back({current.loaded, zeros_of(current)});
  ++calls_;
  for (Entry& entry : entries_) {
    std::optional<Member> member = rebind(entry.loaded, model, options);
    if (!member) continue;
    // Counting zeros is quick, and spares an ordinary swap the walk through every edge.
    const std::size_t zeros = options.tuning.specialize ? zeros_of(*member) : 0;
    if (zeros > entry.own_zeros && zeros != entry.last_zeros) {
      if (!entry.own_work) entry.own_work = work_of(current);
      if (work_of(*member) * kMarkedGain < *entry.own_work) break;
      entry.last_zeros = zeros;
    }
    entry.last_use = calls_;
    return std::move(*member);
  }

  if (!entries_[0].own_work) entries_[0].own_work = work_of(current);
  Member member = compile(model, options);
  ++compilations_;
  add(member);
  return member;
}

void RecentPrograms::add(const Member& member) {
  entries_.push_back({.loaded = member.loaded,
                      .own_zeros = zeros_of(member),
                      .own_work = work_of(member),
                      .last_use = calls_});
  std::ranges::sort(entries_, std::greater(), &Entry::last_use);
  std::size_t kept = 0;
  for (std::size_t bytes = 0; kept < std::min(entries_.size(), kMostPrograms); ++kept) {
    bytes += bytes_of(*entries_[kept].loaded);
    if (kept >= 2 && bytes > kMostBytes) break;
  }
  entries_.resize(kept);
  // Of equals, the latest comes first: the others may be those that it has just replaced.
  std::ranges::stable_sort(
      entries_, {}, [](const Entry& entry) { return entry.loaded->executable.edge_count(); });
}

}  // namespace dagmill
