# Configures CHECKOUT with an immintrin.h that nvcc rejects. The backend must still be built, and every file without AVX.
set(folder ${CMAKE_CURRENT_BINARY_DIR}/nvcc-probe)
file(WRITE ${folder}/include/immintrin.h "#ifdef __CUDACC__\n#error a builtin is too new\n#endif\n#include_next <immintrin.h>\n")
set(ENV{CPATH} ${folder}/include)
execute_process(COMMAND ${CMAKE_COMMAND} -S ${CHECKOUT} -B ${folder} -DGRADUS_CUDA=ON -DGRADUS_TESTS=OFF -DGRADUS_MPI=OFF
                OUTPUT_VARIABLE output ERROR_VARIABLE output RESULT_VARIABLE status)
if(NOT status EQUAL 0 OR NOT output MATCHES "without AVX.*a builtin is too new.*building the CUDA backend .* for 75-real")
  message(FATAL_ERROR "${output}")
endif()

file(STRINGS ${folder}/compile_commands.json commands REGEX "\"command\":")
list(FILTER commands EXCLUDE REGEX "-mno-avx")
if(commands)
  message(FATAL_ERROR "These still use AVX: ${commands}")
endif()
