# The course. Nothing here is part of `make`, so that a student's unfinished file breaks nothing else.
set(GRADUS_SKIP "" CACHE STRING "The exercises whose solutions stand in for the student's files, or all")

# The exercises that each one builds on.
set(uses_6 4 5)
set(uses_8 3 4 5 6 7)
set(uses_9 3 4 5 6 7 8)

add_library(course_ops STATIC EXCLUDE_FROM_ALL course/tensors.cpp)
target_link_libraries(course_ops PUBLIC gradus_bf16)

# A student's file is not optimised, to build quickly, and checks the indices of vectors.
function(gradus_course_objects name)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${name} PRIVATE course_ops)
  target_compile_options(${name} PRIVATE -O0 -g0 -Wno-unused-parameter -Werror=return-type)
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  if(NOT name STREQUAL course_header)
    target_precompile_headers(${name} REUSE_FROM course_header)
  endif()
endfunction()
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
gradus_course_objects(course_header ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp)
target_precompile_headers(course_header PRIVATE course/tensors.hpp)

file(GLOB checks */check.cpp)
add_library(course_checks STATIC EXCLUDE_FROM_ALL course/expect.cpp course/run.cpp course/step.cpp ${checks}
                                                  8_gpt/train.cpp 12_dsmfn/compare.cpp)
target_link_libraries(course_checks PUBLIC course_ops PRIVATE gradus_files gradus_embedded)
target_compile_options(course_checks PRIVATE -O0 -g0)
set_target_properties(course_checks PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# The program NAME checks the exercises in ARGN. It links the object library in `file_N` for each exercise N, or else
# its solution.
function(gradus_course_program name)
  add_executable(${name} EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/apps/exercises/course/main.cpp)
  list(JOIN ARGN "," numbers)
  target_compile_definitions(${name} PRIVATE GRADUS_EXERCISES=${numbers})
  foreach(number RANGE 1 12)
    if(NOT DEFINED file_${number})
      set(file_${number} solution_${number}_file)
    endif()
    target_link_libraries(${name} PRIVATE ${file_${number}})
  endforeach()
  target_link_libraries(${name} PRIVATE course_checks)
endfunction()

function(gradus_exercise number)
  gradus_course_program(solution_${number} ${number})
  foreach(used IN LISTS uses_${number})
    if(NOT used IN_LIST GRADUS_SKIP AND NOT all IN_LIST GRADUS_SKIP)
      set(file_${used} exercise_${used}_file)
    endif()
  endforeach()
  set(file_${number} exercise_${number}_file)
  gradus_course_program(exercise_${number} ${uses_${number}} ${number})
endfunction()

foreach(number RANGE 1 12)
  file(GLOB folder ${number}_*)
  gradus_course_objects(exercise_${number}_file ${folder}/exercise.cpp)
  gradus_course_objects(solution_${number}_file ${folder}/solution.cpp)
  gradus_exercise(${number})
endforeach()
set_source_files_properties(1_autograd/exercise.cpp 1_autograd/solution.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
