# Sets `version` from the header, which is where it is kept.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../include/gradus/core/config.hpp version_line REGEX "define GRADUS_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
