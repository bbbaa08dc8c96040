# Every op on awkward numbers, against PyTorch.

# The test NAME, which runs the program TARGET. Further arguments go to awkward_test.py.
function(gradus_awkward_test name target)
  add_executable(${target} EXCLUDE_FROM_ALL awkward_run.cpp)
  target_include_directories(${target} PRIVATE .. ${PROJECT_SOURCE_DIR}/apps)
  add_test(NAME ${name} COMMAND ${GRADUS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/awkward_test.py $<TARGET_FILE:${target}> ${ARGN})
endfunction()
set_source_files_properties(awkward_run.cpp PROPERTIES COMPILE_OPTIONS "${quick_to_compile}")

gradus_awkward_test(peer/awkward_numbers awkward_run)
set_tests_properties(peer/awkward_numbers PROPERTIES LABELS peer)
target_link_libraries(awkward_run PRIVATE gradus_double op_table)
gradus_build_quickly(awkward_run)
add_dependencies(tests awkward_run)

# The same with op tables of its own, built against LIBRARY. That takes minutes, so a slow test builds it.
function(gradus_slow_awkward_test name library)
  set(target awkward_${name})
  gradus_awkward_test(slow/${target} ${target} ${ARGN})
  target_link_libraries(${target} PRIVATE ${library})
  foreach(element float bf16 double)
    add_library(${target}_${element} OBJECT EXCLUDE_FROM_ALL op_table.cpp)
    target_include_directories(${target}_${element} PRIVATE .. ${PROJECT_SOURCE_DIR}/apps)
    target_compile_definitions(${target}_${element} PRIVATE GRADUS_ELEMENT=${element})
    target_link_libraries(${target}_${element} PRIVATE ${library})
    target_link_options(${target} PRIVATE $<TARGET_OBJECTS:${target}_${element}>)
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS $<TARGET_OBJECTS:${target}_${element}>)
    add_dependencies(${target} ${target}_${element})
  endforeach()
  add_test(NAME slow/build_${target} COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target ${target})
  set_tests_properties(slow/build_${target} PROPERTIES LABELS slow FIXTURES_SETUP ${target} RUN_SERIAL ON)
  set_tests_properties(slow/${target} PROPERTIES LABELS slow FIXTURES_REQUIRED ${target})
endfunction()

add_library(gradus_fast_math INTERFACE)
target_link_libraries(gradus_fast_math INTERFACE gradus)
target_compile_options(gradus_fast_math INTERFACE -ffast-math)
gradus_slow_awkward_test(fast_math gradus_fast_math --fast-math)

# This file is among the ordinary tests too.
add_executable(fast_math_guards EXCLUDE_FROM_ALL ../check/guards_test.cpp ../support/main.cpp)
target_link_libraries(fast_math_guards PRIVATE gradus_fast_math doctest::doctest)
add_dependencies(awkward_fast_math fast_math_guards)
add_test(NAME slow/awkward_fast_math_guards COMMAND fast_math_guards)
set_tests_properties(slow/awkward_fast_math_guards PROPERTIES LABELS slow FIXTURES_REQUIRED awkward_fast_math)

if(TARGET gradus_emulator)
  gradus_slow_awkward_test(emulated gradus_emulator)
  foreach(element float bf16 double)
    target_compile_options(awkward_emulated_${element} PRIVATE ${quick_to_compile})
  endforeach()
endif()
