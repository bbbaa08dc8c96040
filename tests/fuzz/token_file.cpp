// Any bytes either read as tokens or give a gradus::Error.

#include "gradus/data/token_file.hpp"

#include "input_file.hpp"

using namespace gradus;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  constexpr Index kVocab = 50257;
  try {
    const data::TokenStream tokens = data::open_token_file(testing::input_file(bytes, size));
    std::vector<Index> ids(static_cast<std::size_t>(tokens.size()));
    tokens.read(0, ids);
    tokens.verify(kVocab);
    if (ids.size() > size / 2 || std::ranges::any_of(ids, [](Index id) { return id >= kVocab; })) std::abort();
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
