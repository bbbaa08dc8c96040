add_executable(parity_run EXCLUDE_FROM_ALL parity_run.cpp)
gradus_build_quickly(parity_run)
target_link_libraries(parity_run PRIVATE gradus_float gradus_bf16 gradus_files)
add_dependencies(tests parity_run)

add_test(NAME peer/parity COMMAND ${GRADUS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/parity.py $<TARGET_FILE:parity_run>)
set_tests_properties(peer/parity PROPERTIES LABELS peer)

add_dependencies(tests examples)
add_test(NAME peer/examples COMMAND ${GRADUS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/examples_test.py $<TARGET_FILE_DIR:maml>)
set_tests_properties(peer/examples PROPERTIES LABELS peer)

if(TARGET gradus_op)
  add_test(NAME peer/torch_op COMMAND ${GRADUS_PYTHON} -B ${PROJECT_SOURCE_DIR}/apps/examples/torch_op.py)
  set_tests_properties(peer/torch_op PROPERTIES LABELS peer ENVIRONMENT PYTHONPATH=$<TARGET_FILE_DIR:gradus_op>)
endif()

add_executable(npy_run EXCLUDE_FROM_ALL npy_run.cpp)
gradus_build_quickly(npy_run)
target_link_libraries(npy_run PRIVATE gradus_double)
add_dependencies(tests npy_run)
add_test(NAME peer/npy COMMAND ${GRADUS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/npy_test.py $<TARGET_FILE:npy_run>)
set_tests_properties(peer/npy PROPERTIES LABELS peer)

include(corpora.cmake)
