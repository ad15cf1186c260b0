#include "host/compile/plan.hpp"

#include <algorithm>
#include <set>

#include "dagmill/printable.hpp"
#include "host/graph/message.hpp"

namespace dagmill {
namespace {

// Follows a slice through the frame, marking each number with the stage that wrote it last.
class PlanCheck {
 public:
  explicit PlanCheck(const Plan& plan) : plan_(plan), writers_(plan.frame_size, kNobody) {
    write(plan.input_address, std::uint64_t{plan.slice_rows} * plan.input_count, kGiven);
    write(plan.fixed_address, plan.fixed.size(), kGiven);
    for (; stage_ < plan.stages.size(); ++stage_) check(plan.stages[stage_]);
    for (const Place output : plan.outputs) {
      read(output.address + std::uint64_t{plan.slice_rows - 1} * output.row_stride);
    }
  }

 private:
  static constexpr std::uint32_t kNobody = ~std::uint32_t{0};
  static constexpr std::uint32_t kGiven = kNobody - 1;

  void check(const Stage& stage) {
    const std::uint64_t lanes = std::uint64_t{plan_.slice_rows} * stage.row_lanes;
    require(stage.inputs.size() == stage.body.input_count(), "has not a port for each input");
    require(stage.output_stride >= lanes && stage.output_stride % kFrameAlignment == 0 &&
                stage.output_address % kFrameAlignment == 0,
            "has outputs that overlap or are not aligned");
    const std::uint64_t size = std::uint64_t{stage.output_stride} * stage.body.output_count();
    require(stage.output_address + size <= plan_.fixed_address, "writes past the buffers");
    write(stage.output_address, size, stage_);
    for (const Port port : stage.inputs) {
      require(port.path < plan_.paths.size() && plan_.paths[port.path].offsets.size() == lanes,
              "has a path that does not fit its lanes");
      require(std::uint64_t{port.address} + kFrameAlignment <= plan_.frame_size,
              "has a port outside the frame");
      for (const std::int32_t offset : plan_.paths[port.path].offsets) {
        if (offset != Path::kPadding) read(std::uint64_t{port.address} + offset);
      }
    }
  }

  void write(std::uint64_t address, std::uint64_t size, std::uint32_t writer) {
    require(address + size <= writers_.size(), "writes outside the frame");
    std::ranges::fill(std::span(writers_).subspan(address, size), writer);
  }

  void read(std::uint64_t address) const {
    require(address >= kFrameAlignment && address + kFrameAlignment <= writers_.size(),
            "reads outside the frame");
    require(writers_[address] != kNobody, "reads what nothing has written");
    require(writers_[address] != stage_, "reads where it writes");
  }

  void require(bool holds, const char* fault) const {
    if (!holds) throw Error(concat("stage ", stage_, " of the plan ", fault));
  }

  const Plan& plan_;
  std::vector<std::uint32_t> writers_;
  std::uint32_t stage_ = 0;
};

}  // namespace

std::string to_string(const Plan& plan) {
  std::string text = concat("slice: ", plan.slice_rows, " rows in a frame of ", plan.frame_size,
                            "\ninputs: ", plan.input_count, " at ", plan.input_address,
                            "\nfixed: ", plan.fixed.size(), " at ", plan.fixed_address, "\n");
  for (std::size_t index = 0; const Stage& stage : plan.stages) {
    std::set<std::uint32_t> paths;
    for (const Port port : stage.inputs) paths.insert(port.path);
    text += concat("stage ", index++, ": ", stage.role, stage.name.empty() ? "" : " ",
                   printable(stage.name), ", ", stage.positions, " positions",
                   stage.weight_stride ? " by row" : "", ", ", stage.inputs.size(), " inputs on ",
                   paths.size(), " paths, ", stage.body.edge_count(), " edges, ",
                   stage.body.output_count(), " outputs at ", stage.output_address, "\n");
  }
  return text + concat("outputs: ", plan.outputs.size(), "\n");
}

void validate(const Plan& plan) { PlanCheck{plan}; }

}  // namespace dagmill
