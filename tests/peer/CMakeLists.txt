add_executable(parity_run EXCLUDE_FROM_ALL parity_run.cpp)
target_compile_options(parity_run PRIVATE ${quick_to_compile})
target_link_libraries(parity_run PRIVATE gradus_float gradus_bf16 gradus_files)
add_dependencies(tests parity_run)

add_test(NAME peer/parity COMMAND ${GRADUS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/parity.py $<TARGET_FILE:parity_run>)
set_tests_properties(peer/parity PROPERTIES LABELS peer)

include(corpora.cmake)
