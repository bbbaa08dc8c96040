include(${PROJECT_SOURCE_DIR}/third_party/doctest.cmake)

add_custom_target(tests)

file(GLOB test_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
set(GRADUS_TESTS_LEFT_OUT "" CACHE STRING "A regular expression for the files of gradus_tests that are not built")
if(GRADUS_TESTS_LEFT_OUT)
  list(FILTER test_files EXCLUDE REGEX "${GRADUS_TESTS_LEFT_OUT}")
endif()
if(NOT DLPACK_INCLUDE_DIR)
  list(REMOVE_ITEM test_files io/dlpack_test.cpp)
endif()
add_executable(gradus_tests EXCLUDE_FROM_ALL support/main.cpp ${test_files})
add_dependencies(tests gradus_tests)
target_include_directories(gradus_tests PRIVATE .)
target_link_libraries(gradus_tests PRIVATE gradus_float gradus_double_derivatives doctest::doctest)
if(GRADUS_SANITIZE AND GRADUS_TESTS_LEFT_OUT)  # The other types run the same code as float.
  foreach(library gradus_bf16 gradus_double gradus_double_derivatives)
    target_compile_options(${library} PRIVATE -fno-sanitize=all)
  endforeach()
endif()
target_link_libraries(gradus_tests PRIVATE gradus_files gradus_dlpack)

# Compiling takes far longer than running, so tests are not optimised. The layers and their ops are `extern` to them,
# so they run the same kernels as the apps.
set(quick_to_compile -O0 -g0)
target_compile_options(gradus_tests PRIVATE ${quick_to_compile})
target_compile_definitions(gradus_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_precompile_headers(gradus_tests PRIVATE support/testing.hpp)
set_source_files_properties(support/main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

if(ops/table_test.cpp IN_LIST test_files)
  target_link_libraries(gradus_tests PRIVATE op_table)
endif()

# A folder's files use the same templates, so they compile as one. Their helpers need distinct names.
set_target_properties(gradus_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

foreach(file ${test_files})
  cmake_path(GET file PARENT_PATH folder)
  set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${folder})
  string(REPLACE "_test.cpp" "" name ${file})
  add_test(NAME ${name} COMMAND gradus_tests --source-file=*/${file})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()

# The tests in apps/ run the programs.
if(apps/usage_test.cpp IN_LIST test_files)
  target_link_libraries(gradus_tests PRIVATE gradus_cli)
endif()
target_compile_definitions(gradus_tests PRIVATE GRADUS_APPS="${PROJECT_BINARY_DIR}/apps")
add_dependencies(tests gradus_programs lessons)
if(TARGET resumable_training)
  add_dependencies(tests resumable_training)
endif()

add_test(
  NAME link/mistakes
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/mistakes/mistakes.cc
          "-DCOMPILE=${CMAKE_CXX_COMPILER};-I$<JOIN:$<TARGET_PROPERTY:gradus_float,INCLUDE_DIRECTORIES>,;-I>" -P
          ${CMAKE_CURRENT_SOURCE_DIR}/mistakes/check.cmake)

foreach(vendor cblas onednn)
  if(TARGET gradus_${vendor} AND NOT GRADUS_GEMM AND NOT GRADUS_SANITIZE)
    add_executable(${vendor}_products EXCLUDE_FROM_ALL backend/vendor_products.cpp)
    target_link_libraries(${vendor}_products PRIVATE gradus gradus_${vendor})
    target_compile_options(${vendor}_products PRIVATE ${quick_to_compile})
    add_dependencies(tests ${vendor}_products)
    add_test(NAME backend/${vendor} COMMAND ${vendor}_products)
  endif()
endforeach()

add_subdirectory(bench)
add_subdirectory(link)
if(CUDAToolkit_FOUND AND NOT GRADUS_SANITIZE)  # The emulator's fibers would confuse a sanitizer.
  add_subdirectory(emulator)
  add_subdirectory(cuda)
endif()
add_subdirectory(extension)

add_test(NAME slow/long_run COMMAND gradus_tests --source-file=*/apps/long_run_test.cpp)
set_tests_properties(slow/long_run PROPERTIES LABELS slow ENVIRONMENT GRADUS_LONG=1)

# The tests give Open MPI's own flags to mpirun.
set(mpirun "")
if(MPIEXEC_EXECUTABLE AND GRADUS_MPI AND NOT GRADUS_SANITIZE)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE mpi_version ERROR_QUIET)
  if(mpi_version MATCHES "open-mpi")
    set(mpirun ${MPIEXEC_EXECUTABLE})
  endif()
endif()
target_compile_definitions(
  gradus_tests PRIVATE GRADUS_MPIRUN="${mpirun}" GRADUS_EMULATES_NCCL=$<TARGET_EXISTS:gradus_emulated_nccl>
                       GRADUS_HAS_MPI=$<BOOL:$<TARGET_PROPERTY:gradus_mpi,INTERFACE_COMPILE_DEFINITIONS>>)

# A lesson's exit status says whether its claims hold.
file(GLOB lessons CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/apps/lessons/*.cpp)
foreach(file IN LISTS lessons)
  cmake_path(GET file STEM name)
  add_test(NAME lessons/${name} COMMAND ${name} --figure ${name}.svg)
endforeach()

option(GRADUS_TEST_EXERCISES "Test the course; the starters must be as they came" OFF)
if(GRADUS_TEST_EXERCISES)
  add_subdirectory(exercises)
endif()

if(GRADUS_PYTHON)
  add_subdirectory(peer)
  add_subdirectory(random_programs)
  add_subdirectory(awkward_numbers)
endif()
