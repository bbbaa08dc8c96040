# Builds apps as -DGRADUS_EXTENSIONS does, with a copy of mine.hpp that lies outside the checkout, and with the emulator
# as their GPU. apps/extension_test.cpp and the emulated tests run them.
if(NOT GRADUS_EXTENSION_COPY)
  set(folder "$ENV{TMPDIR}")
  if(NOT folder)
    set(folder /tmp)
  endif()
  string(RANDOM LENGTH 12 suffix)
  set(GRADUS_EXTENSION_COPY ${folder}/gradus-extension-${suffix}/mine.hpp CACHE INTERNAL "")
endif()
add_custom_command(
  OUTPUT ${GRADUS_EXTENSION_COPY}
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/mine.hpp ${GRADUS_EXTENSION_COPY}
  DEPENDS mine.hpp
  VERBATIM)
add_custom_target(extension_copy DEPENDS ${GRADUS_EXTENSION_COPY})

# One program serves both devices.
set(models $<TARGET_NAME_IF_EXISTS:gradus_emulated_models> gradus_files)
add_library(test_precompiled OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/apps/precompiled.cpp)
target_link_libraries(test_precompiled PRIVATE ${models} gradus_bf16)
target_compile_options(test_precompiled PRIVATE ${quick_to_compile})
target_precompile_headers(test_precompiled PRIVATE ${PROJECT_SOURCE_DIR}/apps/common/precompiled.hpp)

if(TARGET emulated_tests)
  target_compile_options(emulated_tests PRIVATE -g0)
  target_precompile_headers(emulated_tests REUSE_FROM test_precompiled)
endif()

gradus_extension_library(test_extensions ${GRADUS_EXTENSION_COPY} ${models} gradus_double)
target_sources(test_extensions PRIVATE penalised.cpp)
target_compile_options(test_extensions PRIVATE ${quick_to_compile})
target_precompile_headers(test_extensions REUSE_FROM test_precompiled)
add_dependencies(test_extensions extension_copy)

foreach(app gradcheck train_gpt generate evaluate compare_ffn inspect)
  add_executable(extended_${app} EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/apps/${app}/main.cpp)
  target_compile_options(extended_${app} PRIVATE ${quick_to_compile})
  target_link_libraries(extended_${app} PRIVATE test_extensions $<TARGET_NAME_IF_EXISTS:${app}_parts> gradus_settings)
  set_target_properties(extended_${app} PROPERTIES OUTPUT_NAME ${app} RUNTIME_OUTPUT_DIRECTORY apps)
  add_dependencies(tests extended_${app})
  if(NOT app STREQUAL train_gpt)  # Its headers depend on whether it has NCCL.
    target_precompile_headers(extended_${app} REUSE_FROM test_precompiled)
  endif()
endforeach()
target_link_libraries(extended_train_gpt PRIVATE gradus_launch $<TARGET_NAME_IF_EXISTS:gradus_emulated_nccl>)
target_sources(extended_gradcheck PRIVATE faulty_op.cpp)
target_link_libraries(extended_gradcheck PRIVATE $<TARGET_NAME_IF_EXISTS:gradus_emulated_models_derivatives>)

set_property(
  TARGET gradus_tests APPEND
  PROPERTY COMPILE_DEFINITIONS GRADUS_EXTENDED_APPS="${CMAKE_CURRENT_BINARY_DIR}/apps"
           GRADUS_EXTENDED_APPS_HAVE_GPU=$<TARGET_EXISTS:gradus_emulated_models>
           GRADUS_CHECKOUT="${PROJECT_SOURCE_DIR}")
