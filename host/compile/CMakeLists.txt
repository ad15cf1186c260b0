dagmill_add_part(compile
  arithmetic.cpp blocking.cpp emit.cpp group.cpp levelize.cpp lower.cpp needed_work.cpp panels.cpp
  program.cpp reschedule.cpp scalar_builder.cpp scalar_graph.cpp simplify.cpp slots.cpp specialize.cpp)

dagmill_add_part(compile_gradients
  differentiate.cpp elementary.cpp freeze.cpp patches.cpp seeds.cpp)
