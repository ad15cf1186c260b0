#pragma once

#include <unordered_map>
#include <vector>

#include "host/compile/plan.hpp"
#include "host/compile/stages/fuse.hpp"

namespace dagmill::stages {

/// Says where each number lies that one stage leaves for another, and fills in what a plan says of
/// its frame.
class Frame {
 public:
  struct Buffer {
    std::vector<Ref> outputs;  ///< The values that it holds, as they are at position 0.
    std::uint32_t address = 0;
    std::uint32_t stride = 0;
    std::size_t last_reader = 0;
  };

  /// Throws InputError if the frame would be too large.
  Frame(const Units& units, std::span<const Fusion> stages, Plan& plan);

  [[nodiscard]] const Buffer& buffer(std::size_t stage) const { return buffers_[stage]; }
  /// What does not vary is given a place at its first use.
  Place place(Ref ref);
  /// A constant that the architecture need not have.
  Ref constant(double number);
  /// A parameter or a constant as it is, and the value of a node that does not vary as a derived
  /// one.
  [[nodiscard]] Ref as_fixed(Ref ref) const;

 private:
  void note_read(Ref ref, std::size_t reader);
  void list_outputs(const Unit& unit);
  [[nodiscard]] std::uint32_t choose_slice_rows() const;
  void assign_addresses();

  const Units& units_;
  std::span<const Fusion> stages_;
  Plan& plan_;
  std::vector<Buffer> buffers_;
  std::size_t inputs_last_reader_ = 0;
  // By unit. A tensor node's channels are stored all or none, so it has at most one entry: the
  // output that its first channel is. Scalar nodes have an entry for each value, if any is stored.
  std::vector<std::vector<std::uint32_t>> outputs_of_;
  std::vector<std::uint32_t> first_derived_;                // By unit.
  std::unordered_map<std::uint32_t, std::uint32_t> fixed_;  // By the bits of a Ref.
  std::unordered_map<double, Ref> constants_;
};

}  // namespace dagmill::stages
