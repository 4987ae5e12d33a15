/* The server's certificate, which can be replaced while connections use the old one. */
#pragma once

#include <gnutls/abstract.h>

#include "tally/base/error.h"

typedef struct Tls Tls;
typedef struct Certificate Certificate;

Tls *tls_open(const char *cert_file, const char *key_file, GError **error);
void tls_free(Tls *tls);
/* Takes up the files if they have changed and are good. Any one thread. */
void tls_reload(Tls *tls);

/* Gives a new session the current certificate. Keep the result until the session has ended. */
Certificate *tls_attach(Tls *tls, gnutls_session_t session);
void certificate_unref(Certificate *certificate);

/* libmicrohttpd insists on a source of certificates, although tls_attach() overrides it. */
gnutls_certificate_retrieve_function2 tls_no_certificate;
