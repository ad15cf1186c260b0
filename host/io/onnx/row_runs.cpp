#include "host/io/onnx/row_runs.hpp"

#include <numeric>
#include <utility>

#include "host/graph/shapes.hpp"

namespace dagmill::onnx {
namespace {

constexpr std::size_t kMostRuns = 4096;

[[noreturn]] void refuse_cut() { throw RowsLost{"cuts across the rows"}; }

}  // namespace

RowRuns::RowRuns(Shape lengths) : lengths_(std::move(lengths)) {
  if (!lengths_.empty() && std::ranges::count(lengths_, lengths_[0]) == std::ssize(lengths_)) {
    lengths_.resize(1);
  }
}

std::int64_t RowRuns::period() const {
  std::int64_t total = 0;
  for (const std::int64_t length : lengths_) total += std::abs(length);
  return std::max<std::int64_t>(total, 1);
}

std::int64_t RowRuns::length(std::int64_t if_uniform) const {
  if (is_uniform()) return if_uniform;
  if (!is_regular()) throw RowsLost{"takes rows that are out of order"};
  return lengths_[0];
}

bool RowRuns::is_made_of(std::int64_t block) const {
  return block > 0 &&
         std::ranges::all_of(lengths_, [&](std::int64_t length) { return length % block == 0; });
}

RowRuns RowRuns::scaled(std::int64_t from, std::int64_t to) const {
  if (!is_made_of(from) || to < 1) refuse_cut();
  Shape lengths = lengths_;
  for (std::int64_t& length : lengths) {
    length = (length < 0 ? -1 : 1) * volume(Shape{std::abs(length) / from, to});
  }
  return RowRuns(std::move(lengths));
}

void RowRuns::list(std::int64_t offset, std::int64_t extent, Shape& lengths) const {
  std::size_t next = 0;
  for (offset %= period(); offset > 0; ++next) offset -= std::abs(lengths_[next]);
  for (; extent > 0; ++next) {
    if (lengths.size() == kMostRuns) throw RowsLost{"scatters the rows too finely to follow them"};
    lengths.push_back(lengths_[next % lengths_.size()]);
    extent -= std::abs(lengths.back());
  }
  if (offset != 0 || extent != 0) refuse_cut();
}

RowRuns RowRuns::cut(std::int64_t offset, std::int64_t extent) const {
  if (fills(offset) && fills(extent)) return *this;
  Shape lengths;
  list(offset, extent, lengths);
  return RowRuns(std::move(lengths));
}

RowRuns RowRuns::reversed() const {
  Shape lengths(lengths_.rbegin(), lengths_.rend());
  for (std::int64_t& length : lengths) length = -length;
  return RowRuns(std::move(lengths));
}

// A uniform part takes the runs of the others if they fill it, and is otherwise one run.
RowRuns RowRuns::joined(std::span<const Part> parts) {
  RowRuns common;
  std::int64_t divisor = 0;
  for (const Part& part : parts) {
    if (common.is_uniform()) common = part.runs;
    divisor = std::gcd(divisor, part.extent);
  }
  if (common.is_uniform()) return RowRuns(divisor);
  const auto runs_of = [&](const Part& part) {
    if (!part.runs.is_uniform()) return part.runs;
    return common.fills(part.extent) ? common : RowRuns(part.extent);
  };
  if (std::ranges::all_of(parts, [&](const Part& part) { return runs_of(part) == common; })) {
    return common;
  }
  Shape lengths;
  for (const Part& part : parts) runs_of(part).list(0, part.extent, lengths);
  return RowRuns(std::move(lengths));
}

}  // namespace dagmill::onnx
