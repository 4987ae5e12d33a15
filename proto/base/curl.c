/* What replaces CURLOPT_PROTOCOLS needs curl 7.85. */
#define CURL_DISABLE_DEPRECATION

#include "tally/base/curl.h"

#include <glib.h>
#include <unistd.h>

#include "tally/base/version.h"

#define CONNECT_SECONDS 10L
#define KEEPALIVE_SECONDS 20L

/* libcurl knows only the place of the distribution that built it, and a static agent travels. */
static const char *host_ca_file(void)
{
	static const char *const places[] = {
		"/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Alpine, Arch */
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* RHEL, Fedora, Amazon */
		"/etc/pki/tls/certs/ca-bundle.crt",		     /* the same, and Photon */
		"/etc/ssl/ca-bundle.pem",			     /* SUSE */
		"/etc/ssl/cert.pem",				     /* Alpine */
	};

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
		if (eaccess(places[i], R_OK) == 0)
			return places[i];
	return NULL;
}

/*
 * libcurl starts libssh2 whether or not it will speak SSH, and that starts OpenSSL, which takes
 * megabytes. These two take the library's place.
 */
int libssh2_init(int flags);
void libssh2_exit(void);

int libssh2_init(int flags)
{
	return 0;
}

void libssh2_exit(void)
{
}

void tally_curl_set_up(CURL *curl, const char *ca_file)
{
	g_autofree char *user_agent =
		g_strconcat(g_get_prgname() ?: "tally", "/" TALLY_VERSION, NULL);

	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, user_agent);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS);
	/* Or the system's authorities would be trusted as well. */
	if (ca_file)
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	else
		ca_file = host_ca_file();
	if (ca_file)
		curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
}
