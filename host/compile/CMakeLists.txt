dagmill_add_part(compile
  arithmetic.cpp blocking.cpp chains.cpp emit.cpp group.cpp kinds.cpp layer_report.cpp levelize.cpp
  lower.cpp needed_work.cpp panels.cpp pipeline.cpp print.cpp program.cpp reschedule.cpp
  scalar_builder.cpp scalar_graph.cpp simplify.cpp slots.cpp specialize.cpp validate.cpp)

dagmill_add_part(compile_stages
  plan.cpp stages/bodies.cpp stages/frame.cpp stages/fuse.cpp stages/grid.cpp stages/partition.cpp
  stages/ports.cpp stages/units.cpp)

dagmill_add_part(compile_gradients
  backward.cpp differentiate.cpp elementary.cpp freeze.cpp gradient_layout.cpp patches.cpp seeds.cpp)
