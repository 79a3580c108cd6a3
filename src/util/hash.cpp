#include "util/hash.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>

#include "util/error.h"

namespace wheelmill {
namespace {

void check(int result) {
  if (result != 1) throw Error("OpenSSL cannot compute SHA-256");
}

unsigned char* as_bytes(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check(EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr));
}

void Sha256::update(std::string_view bytes) {
  check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
}

Sha256& Sha256::field(std::string_view value) {
  update(fmt::format("{}:", value.size()));
  update(value);
  return *this;
}

Sha256& Sha256::fields(const Strings& values) {
  field(std::to_string(values.size()));
  for (const auto& value : values) field(value);
  return *this;
}

std::string Sha256::finish() {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  check(EVP_DigestFinal_ex(context_.get(), as_bytes(digest), nullptr));
  return digest;
}

std::string Sha256::hex() {
  std::string text;
  for (const char byte : finish()) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::string Sha256::base64url() {
  auto digest = finish();
  std::string text(2 * digest.size(), '\0');
  EVP_EncodeBlock(as_bytes(text), as_bytes(digest), SHA256_DIGEST_LENGTH);
  text.resize(text.find('='));
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

std::string sha256_of_text(std::string_view text) {
  Sha256 hash;
  hash.update(text);
  return hash.hex();
}

std::string sha256_of_file(const fs::path& path) {
  Sha256 hash;
  Descriptor::open_to_read(path).read_to_end([&](std::string_view chunk) { hash.update(chunk); });
  return hash.hex();
}

bool is_sha256(std::string_view text) {
  return text.size() == 2 * SHA256_DIGEST_LENGTH &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace wheelmill
