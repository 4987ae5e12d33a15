#include "proto/http/tls.h"

#include "proto/http/watched_file.h"
#include "tally/base/units.h"

#define MAX_PEM_BYTES MIB

struct Certificate {
	gnutls_certificate_credentials_t credentials;
};

struct Tls {
	struct watched_file cert, key;
	GMutex lock;
	Certificate *current;
};

static void certificate_clear(void *data)
{
	Certificate *certificate = data;

	g_clear_pointer(&certificate->credentials, gnutls_certificate_free_credentials);
}

void certificate_unref(Certificate *certificate)
{
	g_atomic_rc_box_release_full(certificate, certificate_clear);
}

static gnutls_datum_t datum_of(GBytes *bytes)
{
	return (gnutls_datum_t){ (void *)g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes) };
}

static bool load(Tls *tls, GError **error)
{
	if (!watched_file_content(&tls->cert, error) || !watched_file_content(&tls->key, error))
		return false;

	const gnutls_datum_t cert = datum_of(tls->cert.content), key = datum_of(tls->key.content);
	Certificate *loaded = g_atomic_rc_box_new0(Certificate);
	int status = gnutls_certificate_allocate_credentials(&loaded->credentials);

	if (status >= 0)
		status = gnutls_certificate_set_x509_key_mem(loaded->credentials, &cert, &key,
							     GNUTLS_X509_FMT_PEM);
	if (status < 0) {
		certificate_unref(loaded);
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"cannot use the TLS certificate and key, %s and %s: %s\n"
			"  both must be PEM and belong together, and the key must have no "
			"passphrase",
			tls->cert.path, tls->key.path, gnutls_strerror(status));
	}
	g_mutex_lock(&tls->lock);
	g_clear_pointer(&tls->current, certificate_unref);
	tls->current = loaded;
	g_mutex_unlock(&tls->lock);
	return true;
}

Tls *tls_open(const char *cert_file, const char *key_file, GError **error)
{
	if (!cert_file || !key_file) {
		tally_error_set(error, TALLY_ERROR_INVALID,
				"TLS needs both --tls-cert and --tls-key");
		return NULL;
	}

	Tls *tls = g_new0(Tls, 1);

	g_mutex_init(&tls->lock);
	if (watched_file_open(&tls->cert, cert_file, "certificate", MAX_PEM_BYTES, error) &&
	    watched_file_open(&tls->key, key_file, "key", MAX_PEM_BYTES, error) && load(tls, error))
		return tls;
	tls_free(tls);
	return NULL;
}

void tls_free(Tls *tls)
{
	watched_file_clear(&tls->cert);
	watched_file_clear(&tls->key);
	g_clear_pointer(&tls->current, certificate_unref);
	g_mutex_clear(&tls->lock);
	g_free(tls);
}

void tls_reload(Tls *tls)
{
	g_autoptr(GError) error = NULL;
	bool cert_changed = watched_file_changed(&tls->cert);
	bool key_changed = watched_file_changed(&tls->key);

	/* The two are replaced one after the other, so wait for the later. */
	if (!(cert_changed || key_changed) || tls->cert.settling || tls->key.settling)
		return;
	if (load(tls, &error))
		g_message("reloaded the certificate %s", tls->cert.path);
	else
		g_warning("the certificate in use stays: %s", error->message);
}

Certificate *tls_attach(Tls *tls, gnutls_session_t session)
{
	g_mutex_lock(&tls->lock);

	Certificate *certificate = g_atomic_rc_box_acquire(tls->current);

	g_mutex_unlock(&tls->lock);
	gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificate->credentials);
	return certificate;
}

int tls_no_certificate(gnutls_session_t session, const gnutls_datum_t *authorities,
		       int n_authorities, const gnutls_pk_algorithm_t *algorithms, int n_algorithms,
		       gnutls_pcert_st **chain, unsigned *chain_length, gnutls_privkey_t *key)
{
	*chain_length = 0;
	return -1;
}
