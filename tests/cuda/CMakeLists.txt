# device/ runs on the emulator and on a GPU. emulated/ needs to see inside the emulator.
file(GLOB device_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} device/*_test.cpp)
file(GLOB emulated_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} emulated/*_test.cpp)

# The program NAME, from the given files and the op tables on `models`' backend.
function(gradus_cuda_tests name models)
  set(includes "")
  foreach(file ${ARGN})
    string(APPEND includes "#include \"cuda/${file}\"\n")
  endforeach()
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${includes}")
  set(sources ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
    # The tables use many of the same templates, so they are one file.
  file(CONFIGURE OUTPUT ${name}_tables.cpp CONTENT "#include \"cuda/op_table.hpp\"\n")
  list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${name}_tables.cpp)
if(models STREQUAL gradus_cuda_models)
    set_source_files_properties(${sources} PROPERTIES LANGUAGE CUDA)
  endif()
  add_executable(${name} EXCLUDE_FROM_ALL ${sources} ../support/main.cpp)
  target_include_directories(${name} PRIVATE ..)
  target_compile_options(${name} PRIVATE $<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=-O0,-O0>)
  target_link_libraries(${name} PRIVATE ${models} ${models}_derivatives op_table
                                        gradus_double_derivatives gradus_files doctest::doctest)
endfunction()

gradus_cuda_tests(emulated_tests gradus_emulated_models ${device_tests} ${emulated_tests})
target_compile_definitions(emulated_tests PRIVATE GRADUS_APPS="${PROJECT_BINARY_DIR}/tests/extension/apps")
set_source_files_properties(../support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
add_dependencies(tests emulated_tests)

function(gradus_emulated_test name file environment)
  add_test(NAME ${name} COMMAND emulated_tests --source-file=*/${file} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS emulated ENVIRONMENT "${environment}" FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endfunction()

foreach(file ${device_tests} ${emulated_tests})
  string(REGEX REPLACE ".*/(.*)_test.cpp" "emulated/\\1" name ${file})
  gradus_emulated_test(${name} ${file} GRADUS_EMULATE=backwards=0)
  if(name STREQUAL emulated/ops)
    # The other order of threads finds missing barriers. The cases that are left out run the same kernels.
    gradus_emulated_test(${name}-backwards ${file} GRADUS_EMULATE=backwards=1
                         "--test-case-exclude=every op in double*,every op in bf16 equals*,second*,strided*,the last axis*")
  endif()
endforeach()

if(GRADUS_BUILDS_CUDA)
  gradus_cuda_tests(gpu_tests gradus_cuda_models ${device_tests})
  target_compile_definitions(gpu_tests PRIVATE GRADUS_APPS="${PROJECT_BINARY_DIR}/apps")
  add_subdirectory(link)

  # The least that makes nvcc compile all of the library. bf16's table has float's kernels in it.
  add_library(nvcc_op_table OBJECT EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/gpu_tests_tables.cpp)
  target_compile_definitions(nvcc_op_table PRIVATE GRADUS_ONLY_BF16)
  target_include_directories(nvcc_op_table PRIVATE .. ${PROJECT_SOURCE_DIR}/apps)
  target_link_libraries(nvcc_op_table PRIVATE gradus_cuda)
  add_custom_target(nvcc_objects)
  add_dependencies(nvcc_objects nvcc_op_table gradus_cuda_models_bf16)
endif()

add_subdirectory(bundle)
add_subdirectory(roofline)
if(CUDAToolkit_NVCC_EXECUTABLE AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test(NAME slow/nvcc_probe COMMAND ${CMAKE_COMMAND} -DCHECKOUT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/probe_test.cmake)
  set_tests_properties(slow/nvcc_probe PROPERTIES LABELS slow)
endif()
