// What `partition` makes of small networks, by what it prints.

#include <gmock/gmock.h>

#include <array>

#include "dagmill/errors.hpp"
#include "dagmill/layers.hpp"
#include "dagmill/training.hpp"
#include "host/compile/plan.hpp"
#include "tests/layers/networks.hpp"

namespace dagmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <typename Make>
Architecture network(const Shape& input, Make make) {
  TensorBuilder net;
  const Tensor x = net.add_input("x", input);
  net.add_output("y", make(net, x));
  return std::move(net).build();
}

Plan plan_of(const Architecture& architecture) {
  Plan plan = partition(architecture, Staging::staged).value();  // NOLINT(*-optional-access)
  validate(plan);
  return plan;
}

// As "role x positions".
std::vector<std::string> outline(const Plan& plan) {
  std::vector<std::string> lines;
  lines.reserve(plan.stages.size());
  for (const Stage& stage : plan.stages) {
    lines.push_back(stage.role + " x" + std::to_string(stage.positions));
  }
  return lines;
}

Tensor conv(TensorBuilder& net, const std::string& name, const Tensor& x, std::int64_t channels) {
  return layers::conv(net, name, x,
                      {channels, {.kernel = {3}, .padding = {1}}, 1, Activation::relu});
}

Architecture tower(std::int64_t side, int depth, std::int64_t channels = 8) {
  return network({channels, side, side}, [&](TensorBuilder& net, Tensor x) {
    for (int i = 0; i < depth; ++i) {
      x = layers::residual(net, x, conv(net, std::to_string(i), x, channels));
    }
    return x;
  });
}

TEST(Partition, PrintsEachStageWithItsRoom) {
  const Plan plan = plan_of(network({2, 8, 8}, [](TensorBuilder& net, const Tensor& x) {
    return layers::max_pool(net, conv(net, "c", x, 4), {.kernel = {2}, .stride = {2}});
  }));
  EXPECT_EQ(to_string(plan), R"(slice: 1 rows in a frame of 544
inputs: 128 at 16
fixed: 0 at 528
stage 0: convolution c, 64 positions, 18 inputs on 9 paths, 72 edges, 4 outputs at 176
stage 1: pooling, 16 positions, 16 inputs on 1 paths, 16 edges, 4 outputs at 16
outputs: 64
)");
}

TEST(Partition, GivesEveryKindOfNodeAValidPlan) {
  for (const TensorNetwork& each : tensor_networks()) {
    SCOPED_TRACE(each.name);
    if (each.model.architecture().tensor_nodes().empty()) continue;
    EXPECT_NO_THROW(plan_of(each.model.architecture()));
  }
}

TEST(Partition, FusesNormsActivationsAndResidualsWithTheirConvolution) {
  const Plan plan = plan_of(network({4, 6, 6}, [](TensorBuilder& net, const Tensor& x) {
    const Tensor scale = net.map(Activation::exp, net.add_parameter("scale", {4, 1, 1}));
    const Tensor normal = net.multiply_add(conv(net, "c", x, 4), scale, net.constant(1));
    return layers::residual(net, x, normal, Activation::tanh);
  }));
  EXPECT_THAT(outline(plan), ElementsAre("convolution x36"));
  EXPECT_EQ(plan.stages[0].body.output_count(), 4);
  EXPECT_EQ(plan.derived.value().output_count(), 4);  // NOLINT(*-optional-access)
}

TEST(Partition, RunsAttentionByRowWithItsSoftmax) {
  const Plan plan = plan_of(network({20, 128}, [](TensorBuilder& net, const Tensor& x) {
    return layers::encoder(net, "e", x, {.attention = {.heads = 4}, .hidden = 256});
  }));
  EXPECT_THAT(outline(plan), ElementsAre("product x20", "product x20", "product x20",
                                         "attention x20", "product x20", "reduction x20",
                                         "product x20", "product x20", "reduction x20"));
  EXPECT_EQ(plan.stages[3].weight_stride, 20);
  EXPECT_EQ(plan.stages[3].row_lanes, 32);
  EXPECT_EQ(plan.stages[3].body.input_count(), 128);  // The queries alone.
}

TEST(Partition, EndsAStageAtAReductionOverPositions) {
  const Plan plan = plan_of(network({32, 20, 20}, [](TensorBuilder& net, const Tensor& x) {
    const Tensor image = conv(net, "c", x, 32);
    const Tensor gates = layers::dense(net, "d", layers::global_average_pool(net, image), {32});
    return net.multiply(image, gates.reshape({32, 1, 1}));
  }));
  EXPECT_THAT(outline(plan),
              ElementsAre("convolution x400", "reduction x32", "product x1", "elements x400"));
}

TEST(Partition, CopiesAnImageOnlyIfItIsScattered) {
  const auto plan_with = [](const Shape& input, auto view) {
    return outline(plan_of(network(input, [&](TensorBuilder& net, const Tensor& x) {
      return conv(net, "c", view(net, x), 2);
    })));
  };
  EXPECT_THAT(plan_with({6, 6, 4}, [](auto&, const Tensor& x) { return x.move_axis(2, 0); }),
              ElementsAre("copy x64", "convolution x36"));
  EXPECT_THAT(plan_with({4, 6, 6},
                        [](TensorBuilder& net, const Tensor& x) {
                          const Tensor zeros = net.constant(0).broadcast_to({4, 6, 1});
                          return concatenate(std::array{zeros, x, zeros}, 2);
                        }),
              ElementsAre("convolution x48"));
}

TEST(Partition, GivesALargeKernelOnePath) {
  const Plan plan = plan_of(network({1, 4000}, [](TensorBuilder& net, const Tensor& x) {
    return layers::conv(net, "c", x, {.channels = 2, .window = {.kernel = {101}, .padding = {50}}});
  }));
  EXPECT_THAT(outline(plan), ElementsAre("copy x4100", "convolution x4000"));
  EXPECT_EQ(plan.paths.size(), 2);
}

TEST(Partition, UnrollsWhatIsSmallOrHasNoPositions) {
  EXPECT_FALSE(partition(tower(12, 2)));
  EXPECT_FALSE(partition(layers::mlp({4000, 4000, 10})));
  EXPECT_TRUE(partition(tower(128, 2)));
  EXPECT_FALSE(partition(tower(128, 2), Staging::unrolled));
}

TEST(Partition, StoresBodiesOnceAndUsesTheFrameAgain) {
  const Plan small = plan_of(tower(32, 3));
  const Plan wide = plan_of(tower(128, 3));
  const Plan deep = plan_of(tower(32, 30));
  EXPECT_EQ(wide.stages[1].body.edge_count(), small.stages[1].body.edge_count());
  EXPECT_LE(wide.frame_size, 16 * small.frame_size);
  EXPECT_EQ(deep.frame_size, small.frame_size);
  EXPECT_EQ(deep.paths.size(), small.paths.size());
}

TEST(Partition, TakesMoreRowsAtATimeWherePositionsAreFew) {
  EXPECT_EQ(plan_of(tower(32, 1)).slice_rows, 1);
  EXPECT_EQ(plan_of(tower(2, 1)).slice_rows, 16);
}

TEST(Partition, LeavesGradientsToUnrollingAndItsLimits) {
  const Architecture architecture = tower(512, 8, 16);
  const Model model(architecture, Checkpoint(std::vector<double>(architecture.parameter_count())));
  EXPECT_THAT([&] { Trainer(model, {}); },
              ThrowsMessage<InputError>(HasSubstr("gradients need a node for every position")));
}

TEST(PlanValidation, CatchesWhatAKernelWouldGetWrong) {
  const auto broken = [](auto change) {
    return [change] {
      Plan plan = plan_of(tower(6, 2));
      change(plan);
      validate(plan);
    };
  };
  EXPECT_THAT(broken([](Plan& plan) { plan.stages[1].inputs[0].address = plan.frame_size; }),
              ThrowsMessage<Error>(HasSubstr("stage 1 of the plan has a port outside the frame")));
  EXPECT_THAT(
      broken([](Plan& plan) { plan.stages[1].output_address = plan.stages[0].output_address; }),
      ThrowsMessage<Error>(HasSubstr("reads where it writes")));
  EXPECT_THAT(broken([](Plan& plan) { std::swap(plan.stages[0], plan.stages[1]); }),
              ThrowsMessage<Error>(HasSubstr("stage 0 of the plan reads")));
}

}  // namespace
}  // namespace dagmill
