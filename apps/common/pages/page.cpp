#include "common/pages/page.hpp"

#include "common/embedded.hpp"
#include "common/pages/markup.hpp"
#include "gradus/core/config.hpp"

namespace gradus::apps {

std::string filled(std::string_view form, const std::map<std::string, std::string>& fields) {
  std::string text;
  for (std::size_t start = 0; (start = form.find("{{")) != std::string_view::npos;) {
    const std::size_t end = form.find("}}", start);
    text.append(form.substr(0, start)).append(fields.at(std::string(form.substr(start + 2, end - start - 2))));
    form.remove_prefix(end + 2);
  }
  return text.append(form);
}

std::string json_in_script(const detail::Json& value) {
  std::string safe;
  for (const char letter : value.dump(-1, ' ', false, detail::Json::error_handler_t::replace)) {
    if (letter == '<') {
      safe += "\\u003c";
    } else {
      safe += letter;
    }
  }
  return safe;
}

std::string whole_page(std::string_view title, const std::string& body, std::string_view style,
                       std::string_view script) {
  return filled(embedded::page_html(), {{"title", escaped(title)},
                                        {"version", GRADUS_VERSION},
                                        {"body", body},
                                        {"style", std::string(embedded::page_css()).append(style)},
                                        {"script", std::string(embedded::page_js()).append(script)}});
}

}  // namespace gradus::apps
