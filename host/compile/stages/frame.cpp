#include "host/compile/stages/frame.hpp"

#include <algorithm>
#include <map>

#include "host/graph/memory.hpp"
#include "host/graph/shapes.hpp"

namespace dagmill::stages {
namespace {

constexpr std::uint32_t kNotStored = ~std::uint32_t{0};

std::uint64_t aligned(std::uint64_t count) {
  return (count + kFrameAlignment - 1) / kFrameAlignment * kFrameAlignment;
}

void check_frame(std::uint64_t size) {
  std::string cause = memory_shortfall(static_cast<double>(size) * sizeof(double));
  if (size > limits::kFrameValues) cause = concat("the limit is ", limits::kFrameValues);
  if (cause.empty()) return;
  refuse("the network holds ", size, " numbers at once, which is too large: ", cause);
}

// Hands out the lowest stretch that is free, with spare room after it.
class Room {
 public:
  std::uint32_t take(std::uint64_t size, std::size_t last_reader) {
    size = aligned(size) + 2 * std::uint64_t{kFrameAlignment};
    const auto gap = std::ranges::find_if(
        free_, [&](const auto& each) { return each.second - each.first >= size; });
    const std::uint64_t address = gap->first;
    if (address + size < gap->second) free_[address + size] = gap->second;
    free_.erase(gap);
    end_ = std::max(end_, address + size);
    check_frame(end_);
    taken_.emplace(last_reader, std::pair(address, address + size));
    return static_cast<std::uint32_t>(address + kFrameAlignment);
  }
  void free_before(std::size_t stage) {
    for (; !taken_.empty() && taken_.begin()->first < stage; taken_.erase(taken_.begin())) {
      const auto gap = free_.insert(taken_.begin()->second).first;
      join_next(gap);
      if (gap != free_.begin()) join_next(std::prev(gap));
    }
  }
  [[nodiscard]] std::uint32_t end() const { return static_cast<std::uint32_t>(end_); }

 private:
  using Gaps = std::map<std::uint64_t, std::uint64_t>;  // From start to end.

  void join_next(Gaps::iterator gap) {
    const auto next = std::next(gap);
    if (next == free_.end() || next->first != gap->second) return;
    gap->second = next->second;
    free_.erase(next);
  }

  Gaps free_ = {{0, ~std::uint64_t{0}}};
  std::multimap<std::size_t, std::pair<std::uint64_t, std::uint64_t>> taken_;  // By last reader.
  std::uint64_t end_ = 0;
};

}  // namespace

Frame::Frame(const Units& units, std::span<const Fusion> stages, Plan& plan)
    : units_(units),
      stages_(stages),
      plan_(plan),
      buffers_(stages.size()),
      outputs_of_(units.all().size()) {
  std::uint32_t derived = 0;
  for (const Unit& unit : units.all()) {
    first_derived_.push_back(derived);
    if (!unit.is_live) continue;
    if (unit.varies) {
      units.sample(unit, [&](Ref ref) { note_read(ref, unit.stage); });
    } else {
      derived += unit.value_count;
    }
  }
  for (const Ref output : units.architecture().outputs()) note_read(output, stages.size());
  for (const Unit& unit : units.all()) list_outputs(unit);

  plan.input_count = static_cast<std::uint32_t>(units.architecture().input_count());
  plan.constants = units.architecture().data().constants;
  plan.slice_rows = choose_slice_rows();
  assign_addresses();
}

void Frame::note_read(Ref ref, std::size_t reader) {
  if (ref.kind() == Ref::Kind::input) inputs_last_reader_ = std::max(inputs_last_reader_, reader);
  const Unit* unit = units_.producer(ref);
  if (unit == nullptr || !unit->varies || unit->stage == reader) return;
  buffers_[unit->stage].last_reader = std::max(buffers_[unit->stage].last_reader, reader);
  std::vector<std::uint32_t>& outputs = outputs_of_[units_.index_of(*unit)];
  outputs.resize(unit->tensor != nullptr ? 1 : unit->value_count, kNotStored);
  outputs[unit->tensor != nullptr ? 0 : ref.index() - unit->first_value] = 0;
}

void Frame::list_outputs(const Unit& unit) {
  for (std::uint32_t value = unit.first_value;
       std::uint32_t& output : outputs_of_[units_.index_of(unit)]) {
    const Ref first = Ref::value(value++);
    if (output == kNotStored) continue;
    std::vector<Ref>& outputs = buffers_[unit.stage].outputs;
    output = static_cast<std::uint32_t>(outputs.size());
    if (unit.tensor == nullptr) {
      outputs.push_back(first);
      continue;
    }
    const Shape& shape = unit.split.shape();
    const std::vector<Ref> channels =
        Tensor::strided(unit.split.at_one_position(shape), contiguous_strides(shape), first).refs();
    outputs.insert(outputs.end(), channels.begin(), channels.end());
  }
}

// The fewest rows that nearly fill the lanes of the stages that have most of the work. More would
// only push the frame out of the cache.
std::uint32_t Frame::choose_slice_rows() const {
  constexpr std::uint32_t kMostRows = 64;
  constexpr std::uint64_t kTileLanes = 64;
  constexpr double kLanesForEachTile = 12;  // What reading the program once more costs.
  constexpr double kLargestBuffer = 1 << 21;
  const auto cost_of_a_row = [&](std::uint32_t rows) {
    double cost = 0;
    for (const Fusion& stage : stages_) {
      if (stage.weight_stride) {
        cost += stage.edges;
        continue;
      }
      const std::uint64_t lanes = rows * stage.positions;
      const std::uint64_t tiles = (lanes + kTileLanes - 1) / kTileLanes;
      cost +=
          stage.edges / static_cast<double>(lanes) *
          (static_cast<double>(aligned(lanes)) + kLanesForEachTile * static_cast<double>(tiles));
    }
    return cost;
  };
  double largest = plan_.input_count;
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    largest = std::max(largest, static_cast<double>(buffers_[stage].outputs.size()) *
                                    static_cast<double>(stages_[stage].positions));
  }
  std::uint32_t rows = 1;
  while (rows < kMostRows && 2 * rows * largest <= kLargestBuffer &&
         cost_of_a_row(rows) > 1.04 * cost_of_a_row(kMostRows)) {
    rows *= 2;
  }
  return rows;
}

void Frame::assign_addresses() {
  Room room;
  plan_.input_address =
      room.take(std::uint64_t{plan_.slice_rows} * plan_.input_count, inputs_last_reader_);
  for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
    Buffer& buffer = buffers_[stage];
    // An odd number of cache lines, so that the channels of one position share no set of the cache.
    const std::uint64_t stride =
        aligned(std::uint64_t{plan_.slice_rows} * stages_[stage].row_lanes()) | kFrameAlignment;
    room.free_before(stage);
    buffer.address = room.take(stride * buffer.outputs.size(), buffer.last_reader);
    buffer.stride = static_cast<std::uint32_t>(stride);
  }
  plan_.fixed_address = room.end() + kFrameAlignment;
  plan_.frame_size = plan_.fixed_address + kFrameAlignment;
}

Place Frame::place(Ref ref) {
  if (ref.kind() == Ref::Kind::input) return {plan_.input_address + ref.index(), plan_.input_count};
  if (!units_.varies(ref)) {
    const auto [entry, is_new] =
        fixed_.try_emplace(ref.bits(), static_cast<std::uint32_t>(plan_.fixed.size()));
    if (is_new) {
      plan_.fixed.push_back(as_fixed(ref));
      if (++plan_.frame_size > limits::kFrameValues) check_frame(plan_.frame_size);
    }
    return {plan_.fixed_address + entry->second, 0};
  }
  const Unit& unit = *units_.producer(ref);
  const std::vector<std::uint32_t>& outputs = outputs_of_[units_.index_of(unit)];
  const Split::Cell cell = unit.cell(ref);
  const std::int64_t output =
      unit.tensor != nullptr ? outputs[0] + cell.channel : outputs[cell.channel];
  const Buffer& buffer = buffers_[unit.stage];
  return {static_cast<std::uint32_t>(buffer.address + output * buffer.stride + cell.position),
          stages_[unit.stage].row_lanes()};
}

Ref Frame::constant(double number) {
  const Ref next(Ref::Kind::constant, static_cast<std::uint32_t>(plan_.constants.size()));
  const auto [entry, is_new] = constants_.try_emplace(number, next);
  if (is_new) plan_.constants.push_back(number);
  return entry->second;
}

Ref Frame::as_fixed(Ref ref) const {
  const Unit* unit = units_.producer(ref);
  if (unit == nullptr) return ref;
  return Ref::value(first_derived_[units_.index_of(*unit)] + ref.index() - unit->first_value);
}

}  // namespace dagmill::stages
