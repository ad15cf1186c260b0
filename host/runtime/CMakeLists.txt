dagmill_add_part(runtime
  cpu_backend.cpp cpu_tiles.cpp engine.cpp evaluator.cpp machine.cpp member.cpp options.cpp
  population.cpp reference_backend.cpp thread_pool.cpp)

dagmill_add_part(no_cuda no_cuda.cpp)
