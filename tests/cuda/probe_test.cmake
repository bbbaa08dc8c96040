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

# A GPU that is too old gives a build for the CPU, and the reason.
file(WRITE ${folder}/nvidia-smi "#!/bin/sh\necho 6.1\n")
file(CHMOD ${folder}/nvidia-smi PERMISSIONS OWNER_READ OWNER_EXECUTE)
execute_process(COMMAND ${CMAKE_COMMAND} -S ${CHECKOUT} -B ${folder}/old -DGRADUS_NVIDIA_SMI=${folder}/nvidia-smi -DGRADUS_TESTS=OFF
                        -DGRADUS_MPI=OFF OUTPUT_VARIABLE output ERROR_VARIABLE output RESULT_VARIABLE status)
if(NOT status EQUAL 0 OR NOT output MATCHES "for the CPU only, because the GPU is sm_61" OR output MATCHES "building the CUDA")
  message(FATAL_ERROR "${output}")
endif()
