#include "tally/base/curl.h"

#include <glib.h>

#include "tally/base/version.h"

#define CONNECT_SECONDS 10L
#define KEEPALIVE_SECONDS 20L

void tally_curl_set_up(CURL *curl, const char *ca_file)
{
	g_autofree char *user_agent =
		g_strconcat(g_get_prgname() ?: "tally", "/" TALLY_VERSION, NULL);

	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, user_agent);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS);
	if (ca_file) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
		/* Or the system's authorities would be trusted as well. */
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
}
