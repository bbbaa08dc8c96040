# Tokenizers, file formats, models and downloads, against Hugging Face's libraries.
add_executable(logits_run EXCLUDE_FROM_ALL logits_run.cpp)
gradus_build_quickly(logits_run)
target_link_libraries(logits_run PRIVATE gradus_double gradus_model_files)
add_dependencies(tests logits_run)

function(gradus_python_test label name class)
  add_test(NAME ${label}/${name} COMMAND ${GRADUS_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py ${class})
  set_tests_properties(
    ${label}/${name} PROPERTIES LABELS ${label} ENVIRONMENT
                                "GRADUS_APPS=${PROJECT_BINARY_DIR}/apps;GRADUS_LOGITS_RUN=$<TARGET_FILE:logits_run>")
endfunction()

gradus_python_test(peer tokenizer Settings)
gradus_python_test(peer formats Formats)
gradus_python_test(peer hub "")
gradus_python_test(peer models Small)
gradus_python_test(peer tuning Tuning)
if(MINJA_INCLUDE_DIR)
  gradus_python_test(peer chat Chat)
endif()
gradus_python_test(slow chat Published)
gradus_python_test(slow tokenizer Published)
gradus_python_test(slow formats Large)
gradus_python_test(slow models Published)

# The pages, in Chromium.
foreach(pair "peer;Pages" "slow;Published")
  list(POP_FRONT pair label class)
  add_test(NAME ${label}/pages COMMAND ${GRADUS_PYTHON} -B ${PROJECT_SOURCE_DIR}/tests/pages/pages_test.py ${class})
  set_tests_properties(${label}/pages PROPERTIES LABELS ${label} ENVIRONMENT
                                                 "GRADUS_APPS=${PROJECT_BINARY_DIR}/apps;PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}")
endforeach()
