#include "host/compile/stages/ports.hpp"

#include <algorithm>

#include "dagmill/limits.hpp"
#include "host/graph/message.hpp"

namespace dagmill::stages {

void Paths::check_size(std::uint64_t places) {
  if (places <= limits::kPathEntries) return;
  refuse("the network's windows and gathers list more than ", limits::kPathEntries,
         " places, which is the limit");
}

Port Paths::port(std::span<const Place> places, std::uint32_t row_lanes, bool pads_with_lowest) {
  std::uint32_t lowest = plan_.frame_size - kFrameAlignment;
  bool is_padded = false;
  for (const Place place : places) {
    is_padded = is_padded || place.address == kPaddingPlace.address;
    if (place.address != kPaddingPlace.address) lowest = std::min(lowest, place.address);
  }

  Path path{std::vector(std::size_t{plan_.slice_rows} * row_lanes, Path::kPadding),
            pads_with_lowest && is_padded};
  Hasher hasher;
  for (std::uint32_t row = 0; row < plan_.slice_rows; ++row) {
    std::int32_t* offset = &path.offsets[std::size_t{row} * row_lanes];
    for (const Place place : places) {
      if (place.address != kPaddingPlace.address) {
        *offset = static_cast<std::int32_t>(place.address - lowest + row * place.row_stride);
      }
      if (row < 2) hasher.add(static_cast<std::uint32_t>(*offset));
      ++offset;
    }
  }

  const auto next = static_cast<std::uint32_t>(plan_.paths.size());
  const std::uint32_t found = index_.find_or_add(
      hasher, next, [&](std::uint32_t other) { return plan_.paths[other] == path; });
  if (found == next) {
    lane_count_ += path.offsets.size();
    check_size(lane_count_);
    plan_.paths.push_back(std::move(path));
  }
  return {found, lowest};
}

}  // namespace dagmill::stages
