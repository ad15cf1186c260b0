dagmill_add_part(train
  backpropagator.cpp cpu_learner.cpp frozen.cpp initial_checkpoint.cpp learner.cpp
  trainer.cpp)
# The optimizer's loops are plain C++, for the compiler to vectorize.
set_source_files_properties(cpu_learner.cpp PROPERTIES COMPILE_OPTIONS
  "-fopenmp-simd;-fno-math-errno;-fno-trapping-math")

if(DAGMILL_CUDA)
  dagmill_add_part(cuda_train cuda_learner.cpp)
  target_include_directories(dagmill_cuda_train SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
else()
  dagmill_add_part(no_cuda_train no_cuda.cpp)
endif()
