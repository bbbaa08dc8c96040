// Any bytes either make a tokenizer or give a gradus::Error, and a cut that it calls safe changes no id.

#include "gradus/data/tokenizer.hpp"

using namespace gradus;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  const std::string_view json(reinterpret_cast<const char*>(bytes), size);
  try {
    const auto tokenizer = data::Tokenizer::from_json(json, "tokenizer.json");
    const std::string text = "ab abab  a1 22<|endoftext|>é😀\n\nb's " + data::valid_utf8(json.substr(0, 200));
    const std::vector<Index> ids = tokenizer.encode(text);
    if (std::ranges::any_of(ids, [&](Index id) { return id >= tokenizer.size(); })) std::abort();
    static_cast<void>(tokenizer.decode(ids));
    static_cast<void>(tokenizer.model_files());

    const std::size_t cut =
        detail::Encoder(detail::TokenizerInternals::model(tokenizer), 1).safe_cut(text, size % 64);
    std::vector<Index> halves = tokenizer.encode(text.substr(0, cut));
    for (const Index id : tokenizer.encode(text.substr(cut))) halves.push_back(id);
    if (halves != ids) std::abort();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
