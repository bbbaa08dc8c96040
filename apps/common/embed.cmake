# Writes OUTPUT, a source file in which embedded::NAME() returns the text of FILE.
file(READ "${FILE}" text)
string(SHA1 digest "${text}")
string(SUBSTRING ${digest} 0 16 delimiter)
file(WRITE "${OUTPUT}" "#include \"common/embedded.hpp\"
std::string_view gradus::apps::embedded::${NAME}() {
  static const char text[] = R\"${delimiter}(${text})${delimiter}\";
  return {text, sizeof text - 1};
}
")
