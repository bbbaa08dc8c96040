# The op tables take far longer to compile than to run, so they are not optimised.
foreach(element float bf16 double)
  add_library(op_table_${element} OBJECT EXCLUDE_FROM_ALL op_table.cpp)
  target_compile_definitions(op_table_${element} PRIVATE GRADUS_ELEMENT=${element})
  target_compile_options(op_table_${element} PRIVATE -O0 -g0)
  target_link_libraries(op_table_${element} PRIVATE gradus_${element})
endforeach()

# All of gradcheck that depends on neither a GPU nor a user's extensions.
add_library(gradcheck_steps OBJECT EXCLUDE_FROM_ALL findings.cpp model.cpp ops.cpp request.cpp reference.cpp)
target_link_libraries(gradcheck_steps PUBLIC gradus_support gradus_double)
target_compile_options(gradcheck_steps PRIVATE -O1)
set_target_properties(gradcheck_steps PROPERTIES UNITY_BUILD ON)

# Completes an executable made from gradcheck.cpp. The linker keeps the first copy of a template that it sees, so
# the optimised objects go first.
function(gradus_link_gradcheck target)
  target_link_libraries(${target} PRIVATE gradcheck_steps op_table_float op_table_bf16 op_table_double)
  target_link_options(${target} PRIVATE "$<HOST_LINK:$<TARGET_OBJECTS:gradus_float>>"
                      "$<HOST_LINK:$<TARGET_OBJECTS:gradus_bf16>>" "$<HOST_LINK:$<TARGET_OBJECTS:gradus_double>>")
endfunction()
