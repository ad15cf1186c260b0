dagmill_add_tests(codegen assembly_test.cpp LINK dagmill_codegen dagmill)
target_compile_definitions(codegen_tests PRIVATE DAGMILL_PTXAS="${CUDAToolkit_BIN_DIR}/ptxas")
