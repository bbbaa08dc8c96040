# The programs of `make gpu-bundle`, and the test of its scripts on the emulator.
find_path(CUPTI_INCLUDE_DIR cupti_activity.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/include)
find_library(CUPTI_LIBRARY cupti HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/lib64)
set(kernel_times "")
if(CUPTI_INCLUDE_DIR AND CUPTI_LIBRARY)
  add_library(kernel_times MODULE EXCLUDE_FROM_ALL kernel_times.cpp)
  target_include_directories(kernel_times SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(kernel_times PRIVATE ${CUPTI_LIBRARY})
  set_target_properties(kernel_times PROPERTIES PREFIX "")

  add_executable(kernel_times_test EXCLUDE_FROM_ALL kernel_times_test.cpp kernel_times.cpp)
  target_include_directories(kernel_times_test SYSTEM PRIVATE ${CUPTI_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_options(kernel_times_test PRIVATE -O0)
  add_dependencies(tests kernel_times_test)
  add_test(NAME emulated/kernel-times COMMAND kernel_times_test)
  set_tests_properties(
    emulated/kernel-times
    PROPERTIES LABELS emulated PASS_REGULAR_EXPRESSION
               "launches  kernel\n +6.00 +75.0% +6000.0 +1  cublas_gemm\n +2.00 +25.0% +1000.0 +2  map<float>\n$")
  set(kernel_times kernel_times)
endif()

if(GRADUS_BUILDS_CUDA)
  # build.sh packs what programs.txt lists.
  set(programs gpu_tests train_gpt generate evaluate gradcheck inspect compare_ffn bench ${kernel_times})
  add_custom_target(gpu_bundle_programs)
  add_dependencies(gpu_bundle_programs ${programs})
  set(lines "")
  foreach(program IN LISTS programs)
    string(APPEND lines "$<TARGET_FILE_NAME:${program}>=$<TARGET_FILE:${program}>\n")
  endforeach()
  file(GENERATE OUTPUT programs.txt CONTENT "${lines}")
  file(GENERATE OUTPUT description.txt
       CONTENT "Gradus ${PROJECT_VERSION}, built with CUDA ${CUDAToolkit_VERSION} for ${CMAKE_CUDA_ARCHITECTURES}")
else()
  file(REMOVE ${CMAKE_CURRENT_BINARY_DIR}/programs.txt)
endif()

find_package(Python3 QUIET COMPONENTS Interpreter)
if(Python3_FOUND)
  set(command ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_test.py $<TARGET_FILE:emulated_tests>
              ${PROJECT_BINARY_DIR}/tests/extension/apps $<TARGET_FILE:bench>)
  add_test(NAME emulated/bundle COMMAND ${command} Quick)
  add_test(NAME slow/bundle COMMAND ${command} Whole)
  set_tests_properties(emulated/bundle PROPERTIES LABELS emulated)
  set_tests_properties(slow/bundle PROPERTIES LABELS slow)
endif()
