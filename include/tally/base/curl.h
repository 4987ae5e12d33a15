/*
 * The rules for every outgoing request: HTTP or HTTPS only, TLS 1.2 or later and verified, no
 * redirect, and no proxy from the environment. So credentials go only where the user said.
 */
#pragma once

#include <curl/curl.h>

/*
 * Applies them to a new or reset handle, with TCP keepalive and 10 s to connect. If `ca_file` is
 * not NULL, only its authorities are trusted.
 */
void tally_curl_set_up(CURL *curl, const char *ca_file);
