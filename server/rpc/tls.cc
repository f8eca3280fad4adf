#include "server/rpc/tls.h"

#include <arpa/inet.h>
#include <openssl/pem.h>

#include <memory>

#include "core/mapped_file.h"
#include "core/status.h"
#include "core/text.h"

namespace laneway {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <typename T>
struct PemFile {
  std::string text;
  Owned<T> first;
};

template <typename T>
absl::StatusOr<PemFile<T>> ReadPem(const char* key, const std::filesystem::path& path,
                                   const char* wanted,
                                   T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                   void (*release)(T*)) {
  const absl::StatusOr<MappedFile> file = MappedFile::Open(path);
  if (!file.ok()) return WithContext(file.status(), key);
  std::string text(file->view());
  const Owned<BIO> source(BIO_new_mem_buf(text.c_str(), -1), BIO_vfree);
  pem_password_cb* const never_prompt = [](char*, int, int, void*) { return -1; };
  Owned<T> first(read(source.get(), nullptr, never_prompt, nullptr), release);
  if (first != nullptr) return PemFile<T>{std::move(text), std::move(first)};
  return absl::InvalidArgumentError(
      Cat(key, ": ", Quote(path.native()), " holds no ", wanted, " in PEM form"));
}

absl::StatusOr<PemFile<X509>> ReadCertificate(const char* key, const std::filesystem::path& path) {
  return ReadPem(key, path, "certificate", PEM_read_bio_X509, X509_free);
}

}  // namespace

absl::StatusOr<TlsTexts> ReadTlsFiles(const TlsConfig& config) {
  LANEWAY_ASSIGN_OR_RETURN(const auto cert, ReadCertificate("tls.cert", config.cert));
  LANEWAY_ASSIGN_OR_RETURN(const auto key, ReadPem("tls.key", config.key, "unencrypted private key",
                                                   PEM_read_bio_PrivateKey, EVP_PKEY_free));
  if (X509_check_private_key(cert.first.get(), key.first.get()) != 1) {
    return absl::InvalidArgumentError(Cat("tls.key: ", Quote(config.key.native()),
                                          " is not the key of ", Quote(config.cert.native())));
  }
  if (!config.client_ca) return TlsTexts{cert.text, key.text};
  LANEWAY_ASSIGN_OR_RETURN(const auto ca, ReadCertificate("tls.client_ca", *config.client_ca));
  return TlsTexts{cert.text, key.text, ca.text};
}

std::optional<std::string> PlaintextWarning(const Config& config) {
  const std::string& host = config.listen.host;
  in_addr address{};
  const bool numeric = inet_pton(AF_INET, host.c_str(), &address) == 1;
  if (config.service.tls || (numeric && host.starts_with("127.")) || host == "[::1]" ||
      host == "localhost") {
    return std::nullopt;
  }
  return Cat("listening on ", host,
             " in plaintext: whoever reaches the port can call the models, and whoever is on the "
             "way can read the messages; the `tls` key encrypts them");
}

}  // namespace laneway
