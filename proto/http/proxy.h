/* What a request shows of a reverse proxy in front of the server. */
#pragma once

#include "proto/http/request.h"

/*
 * Fills in `request->public` from its headers. Any client can forge them, so they may shape that
 * client's own links and take rights away, but never give any. `server_url` is where it listens.
 */
void proxy_find_public_address(TallyRequest *request, const char *server_url);
/* Whether "host" or "host:port" is the server as the client addressed it. */
bool proxy_is_public_host(const TallyRequest *request, const char *authority);
