dagmill_add_part(runtime
  cpu/backend.cpp cpu/gradients.cpp cpu/stage_order.cpp cpu/stage_tape.cpp cpu/stages.cpp
  cpu/tape.cpp cpu/tiles.cpp cpu/uniforms.cpp
  backpropagator.cpp checks.cpp engine.cpp evaluator.cpp inspect.cpp job_by_job.cpp machine.cpp
  member.cpp options.cpp population.cpp race.cpp recent_programs.cpp reference_backend.cpp thread_pool.cpp)
# The optimizer's loops are plain C++, for the compiler to vectorize.
set_source_files_properties(cpu/gradients.cpp PROPERTIES COMPILE_OPTIONS
  "-fopenmp-simd;-fno-math-errno;-fno-trapping-math")
target_link_libraries(dagmill_runtime PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(dagmill PRIVATE ${CMAKE_DL_LIBS})

if(DAGMILL_CUDA)
  dagmill_add_part(cuda_runtime
    cuda/backend.cpp cuda/background.cpp cuda/contest.cpp cuda/generated.cpp
    cuda/gpu.cpp cuda/gradients.cpp cuda/keeper.cpp cuda/launcher.cpp cuda/matrices.cpp
    cuda/memory.cpp cuda/model_tapes.cpp cuda/pipeline.cpp cuda/plan.cpp cuda/probe.cpp cuda/resident_architecture.cpp
    cuda/resident_model.cpp cuda/resident_population.cpp cuda/resident_stages.cpp
    cuda/stage_tape.cpp cuda/tape.cpp)
  target_include_directories(dagmill_cuda_runtime SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  # Linked statically, and without the driver's library, so that a binary starts on any machine.
  target_link_libraries(dagmill PRIVATE CUDA::cudart_static)
else()
  dagmill_add_part(no_cuda no_cuda.cpp)
endif()
