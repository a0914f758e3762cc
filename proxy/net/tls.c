#include "proxy/net/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

static const unsigned char ALPN[] = "\012postgresql";

const char *tls_failure(const SSL *ssl) {
  unsigned long code = ERR_peek_error();
  ERR_clear_error();
  if (ssl && ERR_GET_REASON(code) == SSL_R_CERTIFICATE_VERIFY_FAILED)
    return X509_verify_cert_error_string(SSL_get_verify_result(ssl));
  if (ERR_SYSTEM_ERROR(code))
    return strerror(ERR_GET_REASON(code));
  const char *reason = ERR_reason_error_string(code);
  return reason ? reason : "unknown TLS error";
}

static SSL_CTX *fail(SSL_CTX *context, buf_t *error, const char *what, const char *path) {
  buf_printf(error, "could not load %s \"%s\": %s", what, path, tls_failure(NULL));
  SSL_CTX_free(context);
  return NULL;
}

static SSL_CTX *new_context(const SSL_METHOD *method, buf_t *error) {
  SSL_CTX *context = SSL_CTX_new(method);
  if (!context) {
    buf_printf(error, "could not set up TLS: %s", tls_failure(NULL));
    return NULL;
  }
  if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  /* OpenSSL's own three, with the cheapest first. */
  SSL_CTX_set_ciphersuites(
      context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  /* PostgreSQL's clients and servers do not resume sessions. */
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_COMPRESSION);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  return context;
}

static int select_alpn(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_len,
                       const unsigned char *offered, unsigned int offered_len, void *unused) {
  (void)ssl, (void)unused;
  int result = SSL_select_next_proto((unsigned char **)chosen, chosen_len, ALPN, sizeof ALPN - 1,
                                     offered, offered_len);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

SSL_CTX *tls_context_for_clients(const char *certificate, const char *key, buf_t *error) {
  SSL_CTX *context = new_context(TLS_server_method(), error);
  if (!context)
    return NULL;
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                   SSL_OP_PRIORITIZE_CHACHA);
  SSL_CTX_set_alpn_select_cb(context, select_alpn, NULL);
  /* Given no passphrase, OpenSSL would stop to ask for one at the terminal. */
  SSL_CTX_set_default_passwd_cb_userdata(context, "");
  if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1)
    return fail(context, error, "tls_key (PEM, no passphrase) from", key);
  if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
    return fail(context, error, "tls_cert (PEM) from", certificate);
  if (SSL_CTX_check_private_key(context) != 1) {
    buf_printf(error, "tls_key \"%s\" is not the key of tls_cert \"%s\"", key, certificate);
    ERR_clear_error();
    SSL_CTX_free(context);
    return NULL;
  }
  return context;
}

SSL_CTX *tls_context_for_backend(const backend_t *backend, buf_t *error) {
  SSL_CTX *context = new_context(TLS_client_method(), error);
  if (!context || backend->sslmode < SSLMODE_VERIFY_CA)
    return context;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
  const char *roots = backend->sslrootcert;
  int loaded =
      roots ? SSL_CTX_load_verify_file(context, roots) : SSL_CTX_set_default_verify_paths(context);
  return loaded == 1 ? context : fail(context, error, "sslrootcert", roots ? roots : "system");
}

SSL *tls_accept(SSL_CTX *context) {
  SSL *ssl = SSL_new(context);
  if (ssl)
    SSL_set_accept_state(ssl);
  return ssl;
}

/* As libpq does, this takes an address that is written as a name in the certificate, unless the
 * certificate lists addresses properly. */
static int verify_address(int trusted, X509_STORE_CTX *store) {
  if (trusted || X509_STORE_CTX_get_error(store) != X509_V_ERR_IP_ADDRESS_MISMATCH)
    return trusted;
  X509 *certificate = X509_STORE_CTX_get0_cert(store);
  GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
  bool lists_addresses = false;
  for (int i = 0; i < sk_GENERAL_NAME_num(names); i++)
    lists_addresses |= sk_GENERAL_NAME_value(names, i)->type == GEN_IPADD;
  GENERAL_NAMES_free(names);

  char *address = X509_VERIFY_PARAM_get1_ip_asc(X509_STORE_CTX_get0_param(store));
  unsigned flags = X509_CHECK_FLAG_ALWAYS_CHECK_SUBJECT | X509_CHECK_FLAG_NO_WILDCARDS;
  bool matches =
      address && !lists_addresses && X509_check_host(certificate, address, 0, flags, NULL) == 1;
  OPENSSL_free(address);
  return matches;
}

static bool set_name(SSL *ssl, const backend_t *backend) {
  const char *name = backend->tls_name;
  ASN1_OCTET_STRING *address = a2i_IPADDRESS(name);
  bool is_address = address != NULL;
  ASN1_OCTET_STRING_free(address);
  if (!is_address && SSL_set_tlsext_host_name(ssl, name) != 1)
    return false;
  if (backend->sslmode != SSLMODE_VERIFY_FULL)
    return true;
  SSL_set_verify(ssl, SSL_VERIFY_PEER, verify_address);
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return SSL_set1_host(ssl, name) == 1;
}

SSL *tls_connect(SSL_CTX *context, const backend_t *backend) {
  SSL *ssl = SSL_new(context);
  if (!ssl || !set_name(ssl, backend)) {
    SSL_free(ssl);
    return NULL;
  }
  SSL_set_connect_state(ssl);
  return ssl;
}

bool tls_has_alpn(const SSL *ssl) {
  const unsigned char *protocol;
  unsigned int len;
  SSL_get0_alpn_selected(ssl, &protocol, &len);
  return len > 0;
}

bool tls_same_certificate(const SSL *client, const SSL *server) {
  const X509 *shown = client ? SSL_get_certificate(client) : NULL;
  const X509 *presented = SSL_get0_peer_certificate(server);
  return shown && presented && X509_cmp(shown, presented) == 0;
}
