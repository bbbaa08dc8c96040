add_library(gradus_inspection STATIC curves.cpp inspection.cpp page_data.cpp)
target_link_libraries(gradus_inspection PUBLIC gradus_support gradus_pages)
target_compile_options(gradus_inspection PRIVATE -O1)
set_target_properties(gradus_inspection PROPERTIES UNITY_BUILD ON)
