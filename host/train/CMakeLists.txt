dagmill_add_part(train
  backpropagator.cpp cpu_learner.cpp gradient_program.cpp initial_checkpoint.cpp learner.cpp
  no_cuda.cpp trainer.cpp)
# The optimizer's loops are plain C++, for the compiler to vectorize.
set_source_files_properties(cpu_learner.cpp PROPERTIES COMPILE_OPTIONS
  "-fopenmp-simd;-fno-math-errno;-fno-trapping-math")
