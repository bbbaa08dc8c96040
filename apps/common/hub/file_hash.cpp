#include "common/hub/file_hash.hpp"

#include "common/cli/program.hpp"
#include "common/hub/http.hpp"

#ifdef GRADUS_WITH_DOWNLOADS

#include <openssl/evp.h>

#include <array>
#include <memory>

namespace gradus::apps {

namespace {

std::string hex_digest(const detail::File& file, const EVP_MD* algorithm, bool as_git_blob) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (!state || EVP_DigestInit_ex(state.get(), algorithm, nullptr) != 1)
    throw Failure("OpenSSL cannot compute a hash");
  const std::string prefix = fmt::format("blob {}", lseek(file.descriptor(), 0, SEEK_END));
  if (as_git_blob) EVP_DigestUpdate(state.get(), prefix.c_str(), prefix.size() + 1);
  lseek(file.descriptor(), 0, SEEK_SET);
  std::string piece(std::size_t{1} << 20, '\0');
  while (const std::size_t count = file.read(piece.data(), piece.size()))
    EVP_DigestUpdate(state.get(), piece.data(), count);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  EVP_DigestFinal_ex(state.get(), digest.data(), &length);
  std::string digits;
  for (unsigned i = 0; i < length; ++i) digits += fmt::format("{:02x}", digest[i]);
  return digits;
}

}  // namespace

bool has_hash(const detail::File& file, const std::string& hash) {
  const bool is_sha1 = hash.size() == 40;
  const EVP_MD* algorithm = is_sha1 ? EVP_sha1() : EVP_sha256();
  return hex_digest(file, algorithm, is_sha1) == hash || hex_digest(file, algorithm, !is_sha1) == hash;
}

}  // namespace gradus::apps

#else

namespace gradus::apps {

bool has_hash(const detail::File& /*file*/, const std::string& /*hash*/) { throw Failure(kCannotDownload); }

}  // namespace gradus::apps

#endif
