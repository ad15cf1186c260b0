# The target `demo` runs the command on the bundled examples and on a generated sparse network.

set(examples "${PROJECT_SOURCE_DIR}/examples/definition")
set(sparse scattered.dagmill)
set(weights scattered.safetensors)

set(commands)
function(add_step title)
  set(commands ${commands} COMMAND "${CMAKE_COMMAND}" -E echo ""
      COMMAND "${CMAKE_COMMAND}" -E echo "== ${title}" COMMAND dagmill_command ${ARGN} PARENT_SCOPE)
endfunction()

add_step("dagmill run: a small MLP on rows of CSV" run "${examples}/mlp.json"
  "${examples}/mlp.inputs.csv" --checkpoint "${examples}/mlp.a.checkpoint.json")
add_step("dagmill verify: every activation and reduction against the reference" verify
  "${examples}/every_function.json" "${examples}/every_function.inputs.csv"
  --checkpoint "${examples}/every_function.a.checkpoint.json")
add_step("dagmill generate: 24 layers of 1,024 nodes, each with 32 random sources"
  generate scattered -o ${sparse} --save-checkpoint ${weights})
add_step("dagmill bench: that network on every device" bench ${sparse} --checkpoint ${weights})

add_custom_target(demo ${commands} USES_TERMINAL VERBATIM)
